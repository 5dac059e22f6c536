#include "harness/report/writers/partial_file.hpp"

#include <cerrno>
#include <cstring>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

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

}  // namespace

fs::path partial_path(const fs::path& path) { return followed(path).string() + ".partial"; }

PartialFile::Lock::Lock(const fs::path& file, const fs::path& report)
    : descriptor_(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) cannot_write(report);
  // Any other failure is a file system without locks. A file that has gone was the other run's.
  if ((flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || !is_on(file)) {
    close(descriptor_);
    cannot_write(report, "another run is writing it; wait for that one, or choose another name");
  }
}

PartialFile::Lock::~Lock() { close(descriptor_); }

bool PartialFile::Lock::is_on(const fs::path& file) const {
  struct stat ours{};
  struct stat named{};
  return fstat(descriptor_, &ours) == 0 && stat(file.c_str(), &named) == 0 &&
         ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

PartialFile::PartialFile(const fs::path& report, const FileOptions& options)
    : name_(partial_path(report)), path_(name_), lock_(std::make_unique<Lock>(name_, report)) {
  const bool is_empty = fs::file_size(name_) == 0;
  if (!is_empty && !options.is_resumed) {
    options.notify("an unfinished run's cases are kept as " + set_aside(name_).string());
    lock_ = std::make_unique<Lock>(name_, report);
  }
  if (options.resumed_rows > 0 || options.is_resumed) {
    path_ += ".new";
    resumed_ = std::exchange(lock_, std::make_unique<Lock>(path_, report));
  }
  stream_.open(path_, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  if (!stream_) cannot_write(report);
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if ((!is_kept_ || resumed_) && lock_->is_on(path_)) fs::remove(path_, ignored);
  if (resumed_ && resumed_->is_on(name_) && fs::file_size(name_, ignored) == 0)
    fs::remove(name_, ignored);
}

void PartialFile::append(const Json& line) {
  if (!(stream_ << json_text(line) + "\n").flush()) cannot_write(name_);
}

void PartialFile::replace_resumed() {
  if (!resumed_) return;
  if (lock_->is_on(path_)) fs::rename(path_, name_);
  path_ = name_;
  resumed_.reset();
}

}  // namespace muonbench
