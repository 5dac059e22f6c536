#include "kernels/support/atomic_file.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace muonbench {
namespace {

namespace fs = std::filesystem;

void require(bool worked, const fs::path& path) {
  if (!worked)
    throw std::runtime_error(
        fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
}

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

// Without this, a crash of the machine could leave the new name on an empty file.
bool reaches_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool synced = fsync(descriptor) == 0 || errno == EINVAL;  // not every file system can
  return close(descriptor) == 0 && synced;
}

}  // namespace

fs::path followed(const fs::path& path) {
  std::error_code error;
  return fs::is_symlink(path, error) ? fs::weakly_canonical(path) : path;
}

void require_replaceable(const fs::path& path) {
  std::error_code ignored;
  errno = EISDIR;
  require(!fs::is_directory(path, ignored), path);
  require(access(path.c_str(), W_OK) == 0 || (errno == ENOENT && !path.empty()), path);
  if (!is_stream(path))
    require(access((followed(path).parent_path() / ".").c_str(), W_OK | X_OK) == 0, path);
}

void replace_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  require_replaceable(path);
  const auto write_to = [&](const fs::path& place) {
    std::ofstream out(place, std::ios::binary);
    require(out.is_open(), path);
    write(out);
    out.close();
    require(!out.fail(), path);
  };
  if (is_stream(path)) return write_to(path);

  const fs::path target = followed(path);
  const fs::path temporary = fmt::format("{}.{}.tmp", target.string(), getpid());
  try {
    write_to(temporary);
    require(reaches_disk(temporary), path);
    if (fs::exists(target)) fs::permissions(temporary, fs::status(target).permissions());
    fs::rename(temporary, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw;
  }
}

}  // namespace muonbench
