#include "harness/run/bench.hpp"

#include <cstdlib>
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

std::string Fingerprints::of(const Case& c, const RunOptions& options,
                             const std::vector<std::string>& loaded_files) {
  const Implementation* against = options.against.get();
  const AccuracyLimits& limits = c.settings->limits;
  std::string loaded;
  for (const std::string& file : loaded_files) loaded += of_file(file);
  // These decide which files would be loaded today.
  if (!loaded_files.empty()) {
    loaded += options.worker.interpreter + fs::current_path().string();
    for (const char* name : {"PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
      const char* value = std::getenv(name);
      loaded += fmt::format(" {}", value != nullptr ? value : "");
    }
  }
  return short_hash(
      loaded +
      fmt::format(
          "{} {} {} {} {} {} {}", c.settings->allows_overwrite,
          limits.orthogonality_error.value_or(-1), limits.polar_error.value_or(-1),
          limits.error_ratio.value_or(-1), c.input->file ? of_file(c.input->file->path()) : "",
          of_file(c.implementation->path),
          against != nullptr ? against->name + against->imports + of_file(against->path) : ""));
}

const std::string& Fingerprints::of_file(const fs::path& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  std::string& hash = entry->second;
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  const std::uintmax_t bytes = is_new && !is_folder ? fs::file_size(path, error) : 0;
  if (!is_new || error) return hash;
  // Reading all of a checkpoint to use one tensor of it would take longer than the case.
  constexpr std::uintmax_t most_read = std::uintmax_t{256} << 20U;
  if (bytes > most_read || is_folder)
    return hash = fmt::format("{} {}", bytes,
                              fs::last_write_time(path, error).time_since_epoch().count());
  std::ifstream file(path, std::ios::binary);
  for (std::string piece(1 << 20, '\0'); file.read(piece.data(), std::ssize(piece)).gcount() > 0;)
    hash += short_hash(std::string_view(piece).substr(0, file.gcount()));
  return hash = short_hash(hash);
}

void Bench::get_ready(const Case& c) {
  if ((times(c) || tunes(c)) && warmed_.insert(&device(c)).second) warm_up(plain_work(c));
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

std::vector<std::string> Bench::files_loaded_for(const Case& c) {
  std::set<std::string> files;
  for (const auto& side : {c.implementation, options_.against}) {
    if (!side || !side->is_users()) continue;
    Worker& worker = worker_for(*side, c.layout.ranks);
    if (!worker.is_running()) return {};
    const nlohmann::json answer = worker.ask({{{"do", "loaded"}}}).fields;
    worker.suspend();
    if (!answer.contains("files")) return {};
    for (const nlohmann::json& file : answer.at("files"))
      files.insert(fs::proximate(file.get<std::string>()));
  }
  return {files.begin(), files.end()};
}

Worker& Bench::worker_for(const Implementation& implementation, int ranks) {
  const std::string key =
      fmt::format("{}\n{}\n{} {} {}", implementation.path.string(), implementation.name,
                  omp_get_max_threads(), &implementation == options_.against.get(), ranks);
  return workers_.try_emplace(key, implementation, options_.worker, ranks).first->second;
}

PlainWork Bench::plain_work(const Case& c) {
  return PlainWork(device(c), c.device.is_python() ? &worker_for(*c.implementation) : nullptr);
}

Ceiling& Bench::ceiling_for(const Case& c, const Workload& work) {
  const auto dtype = work.is_memory_bound() ? std::nullopt : std::optional(c.dtype);
  return ceilings_.try_emplace({&device(c), dtype}, dtype).first->second;
}

}  // namespace muonbench
