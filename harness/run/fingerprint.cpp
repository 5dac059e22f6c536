#include "harness/run/fingerprint.hpp"

#include <fstream>

#include <fmt/core.h>

#include "kernels/support/text.hpp"

namespace muonbench {

namespace fs = std::filesystem;

std::string Fingerprints::of(const Case& c, const Implementation* against) {
  const AccuracyLimits& limits = c.settings->limits;
  return short_hash(fmt::format(
      "{} {} {} {} {} {} {}", c.settings->allows_overwrite, limits.orthogonality_error.value_or(-1),
      limits.polar_error.value_or(-1), limits.error_ratio.value_or(-1),
      c.input->file ? of_file(c.input->file->path()) : "", of_file(c.implementation->path),
      against != nullptr ? against->name + of_file(against->path) : ""));
}

const std::string& Fingerprints::of_file(const fs::path& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  std::string& hash = entry->second;
  std::error_code error;
  const std::uintmax_t bytes = is_new ? fs::file_size(path, error) : 0;
  if (!is_new || error) return hash;
  // Reading all of a checkpoint to use one tensor of it would take longer than the case.
  constexpr std::uintmax_t most_read = std::uintmax_t{256} << 20U;
  if (bytes > most_read)
    return hash = fmt::format("{} {}", bytes,
                              fs::last_write_time(path, error).time_since_epoch().count());
  std::ifstream file(path, std::ios::binary);
  for (std::string piece(1 << 20, '\0'); file.read(piece.data(), std::ssize(piece)).gcount() > 0;)
    hash += short_hash(std::string_view(piece).substr(0, file.gcount()));
  return hash = short_hash(hash);
}

}  // namespace muonbench
