#include "harness/run/bench.hpp"

#include <fstream>

#include <fmt/core.h>
#include <omp.h>

#include "harness/subjects/summed.hpp"
#include "harness/sweep/impl_settings.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

}  // namespace

std::string Fingerprints::of(const Case& c, const Implementation* against) {
  const AccuracyLimits& limits = c.settings->limits;
  return short_hash(fmt::format(
      "{} {} {} {} {} {} {}", c.settings->allows_overwrite, limits.orthogonality_error.value_or(-1),
      limits.polar_error.value_or(-1), limits.error_ratio.value_or(-1),
      c.input->file ? of_file(c.input->file->path()) : "", of_file(c.implementation->path),
      against != nullptr ? against->name + against->imports + of_file(against->path) : ""));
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

void Bench::get_ready(const Case& c) {
  if ((times(c) || tunes(c)) && warmed_.insert(&device(c)).second) warm_up(device(c));
}

Tuning Bench::plan_for(const Case& c, const Input& input) {
  return tuner_.plan_for(device(c), c, input, tunes(c));
}

std::unique_ptr<Subject> Bench::subject_for(const std::vector<PlannedPart>& parts,
                                            const Input& input, TimedChecks& checks) {
  const Case& c = parts.front().c;
  if (c.is_parallel()) return options_.parallel_subject(device(c), parts, input);
  if (c.implementation->is_ours()) return std::make_unique<BuiltinSubject>(device(c), input, parts);
  require_impl_can_follow(c);
  const auto maker_of = [&](const PlannedPart& part) -> SubjectMaker {
    TimedCheck& check = checks.try_emplace(&part, part.c, input).first->second;
    return [this, &own = part.c, &input, &check] {
      return worker_subject(worker_for(*own.implementation), device(own), own, input, check);
    };
  };
  return summed_subject(mapped(parts, maker_of), true);
}

Worker& Bench::worker_for(const Implementation& implementation, int ranks) {
  const std::string key =
      fmt::format("{}\n{}\n{} {} {}", implementation.path.string(), implementation.name,
                  omp_get_max_threads(), &implementation == options_.against.get(), ranks);
  return workers_.try_emplace(key, implementation, options_.worker, ranks).first->second;
}

double Bench::ceiling_for(const Case& c, const Workload& work) {
  Ceilings& ceilings = ceilings_.try_emplace(&device(c), device(c)).first->second;
  return work.is_memory_bound() ? ceilings.copy_gbps() : ceilings.gemm_tflops(c.dtype);
}

}  // namespace muonbench
