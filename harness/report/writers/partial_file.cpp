#include "harness/report/writers/partial_file.hpp"

#include <cerrno>
#include <cstring>

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "kernels/support/atomic_file.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, const char* cause = std::strerror(errno)) {
  throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), cause));
}

fs::path set_aside(const fs::path& path) {
  for (int n = 1;; ++n) {
    fs::path numbered = fmt::format("{}.{}", path.string(), n);
    if (fs::exists(numbered)) continue;
    fs::rename(path, numbered);
    return numbered;
  }
}

bool is_on(const std::shared_ptr<std::FILE>& lock, const fs::path& path) {
  struct stat ours{};
  struct stat named{};
  return fstat(fileno(lock.get()), &ours) == 0 && stat(path.c_str(), &named) == 0 &&
         ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

std::shared_ptr<std::FILE> locked(const fs::path& path, const fs::path& report) {
  std::FILE* file = std::fopen(path.c_str(), "a+e");  // created if need be, and closed on exec
  if (file == nullptr) cannot_write(report);
  std::shared_ptr<std::FILE> lock(file, std::fclose);
  // Any other failure is a file system without locks. A file that has gone was the other run's.
  if ((flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || !is_on(lock, path))
    cannot_write(report, "another run is writing it; wait for that one, or choose another name");
  return lock;
}

}  // namespace

fs::path partial_path(const fs::path& path) { return followed(path).string() + ".partial"; }

PartialFile::PartialFile(const fs::path& report, const FileOptions& options)
    : name_(partial_path(report)), path_(name_), lock_(locked(name_, report)) {
  const bool is_empty = fs::file_size(name_) == 0;
  if (!is_empty && !options.is_resumed) {
    options.notify("the cases of an earlier, unfinished run were moved to " +
                   set_aside(name_).string());
    lock_ = locked(name_, report);
  }
  if (options.resumed_rows > 0 || options.is_resumed) {
    path_ += ".new";
    resumed_ = std::exchange(lock_, locked(path_, report));
  }
  stream_.open(path_, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  if (!stream_) cannot_write(report);
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if ((!is_kept_ || resumed_) && is_on(lock_, path_)) fs::remove(path_, ignored);
  if (resumed_ && is_on(resumed_, name_) && fs::file_size(name_, ignored) == 0)
    fs::remove(name_, ignored);
}

void PartialFile::append(const Json& line) {
  if (!(stream_ << json_text(line) + "\n").flush()) cannot_write(name_);
}

void PartialFile::replace_resumed() {
  if (!resumed_) return;
  if (is_on(lock_, path_)) fs::rename(path_, name_);
  path_ = name_;
  resumed_.reset();
}

}  // namespace muonbench
