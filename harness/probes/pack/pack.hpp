#pragma once

#include "harness/probes/check_plan.hpp"
#include "harness/subjects/answer_source.hpp"

// A pack is a folder that takes a check to a machine without muonbench, and its results back.
//
//   pack.json           the seal of the files below, but for results/
//   flags.json          those of the check
//   scenarios.json      what check would ask a worker, whatever the kernel; _worker/runner.py has
//                       its fields
//   inputs.safetensors  their arrays
//   run.py              starts the runner, which is in muonbench_worker/ with the worker's own code
//   results/            seal.json; answers.json, with the runner's flags and each scenario as it
//                       was played; and values.npy, with the arrays of the answers
//
// Packing runs the check's own code on stand-ins for each kind of kernel, and records what it asks.
// Judging runs the check as ever, and gives it an answer only if the kernel got just what it asks
// for. So a pack that lacks something costs a verdict, and never gives a wrong one.

namespace muonbench {

/// The values of each flag that was given.
using FlagValues = std::map<std::string, std::vector<std::string>>;

/// Of the check that `flags` and `choice` describe, which `given` says in words. `vet` sees the
/// plans for one stand-in before anything is written. Gives the pack's size in bytes.
std::uintmax_t write_pack(const std::filesystem::path& folder, const FlagValues& given,
                          Request flags, const ProbeChoice& choice,
                          const std::function<void(const std::vector<KernelPlan>&, Devices&)>& vet);

/// A pack with its results. A scenario that it lacks throws std::runtime_error.
class PlayedPack final : public AnswerSource {
 public:
  /// Throws std::runtime_error, with the remedy, unless every file is whole and belongs there.
  explicit PlayedPack(const std::filesystem::path& folder);

  std::vector<Worker::Answer> play(const Worker::Scenario& scenario) override;

  [[nodiscard]] const FlagValues& pack_flags() const { return pack_flags_; }
  [[nodiscard]] const FlagValues& runner_flags() const { return runner_flags_; }
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return files_; }
  /// Whether it has been asked for anything that it lacks.
  [[nodiscard]] bool has_lacked() const { return has_lacked_; }

 private:
  using Json = nlohmann::json;

  /// Finds the scenario that starts with these events.
  void open(const Json& opening);
  Worker::Answer answer_to(const Json& event);
  [[noreturn]] void lack();

  FlagValues pack_flags_;
  FlagValues runner_flags_;
  std::vector<std::filesystem::path> files_;
  std::multimap<Json, Json> played_;  ///< by the events that they open with, less any settings
  std::vector<float> values_;
  Json held_;  ///< the last event that held an input
  const Json* current_ = nullptr;
  std::size_t next_event_ = 0;  ///< of that
  bool has_lacked_ = false;
};

}  // namespace muonbench
