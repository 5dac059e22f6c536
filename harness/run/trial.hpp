#pragma once

#include "harness/judge/judge.hpp"
#include "harness/measure/sampler.hpp"
#include "harness/report/row/result.hpp"
#include "harness/run/bench.hpp"

namespace muonbench {

class TensorList;

/// An input and its judge, made when the first case that fits in memory asks for them.
class LoadedInput {
 public:
  /// `source` must outlive this.
  explicit LoadedInput(const InputSource& source) : source_(&source) {}

  const Input& input();
  Judge& judge();
  Verdict judge(const Case& c, const Outputs& outputs);
  /// What they take of the host's memory now.
  [[nodiscard]] double bytes() const;

 private:
  const InputSource* source_;
  std::optional<Input> input_;
  std::optional<Judge> judge_;
};

/// One case on its way to a Result: plan, checked run, verdict, and then rounds of timing.
/// It holds no device memory between those, so many can take turns. What goes wrong in it becomes
/// its status, and the run goes on. In a paired gate it has a trial of the old kernel with it.
class Trial {
 public:
  /// The bench and the input must outlive this.
  Trial(const Case& c, Bench& bench, LoadedInput& loaded);

  void check();
  /// It can be timed and has time left.
  [[nodiscard]] bool can_time() const;
  [[nodiscard]] bool wants_time() const;
  void time_round();
  Result finish() &&;

 private:
  [[nodiscard]] bool is_class() const;
  /// Makes it if there is a use and room for it. Gives whether there is a class to make it of.
  bool make_list(const MemoryNeed& free);
  /// Deals the parts into groups, and says why even those would not fit, or nothing.
  std::string split_to_fit();
  /// Whether the case can run. If not, its status says why.
  [[nodiscard]] bool prepare_or_skip();
  void compute();
  void try_list();
  void count();
  void compute_group(const std::vector<PlannedPart>& parts);
  void count_flops(const Subject& subject);
  void probe(Subject& subject);
  void time_alone();
  void time_paired(Trial& old);
  void note_round(Subject& subject, bool is_first);
  void keep_times(const std::vector<double>& samples_ms);
  [[nodiscard]] bool is_paired() const { return old_ && old_->timeable_; }
  void guarded(const Work& work);
  std::unique_ptr<Subject> make_subject();

  std::shared_ptr<const Case> case_;
  Bench* bench_;
  LoadedInput* loaded_;
  std::vector<std::vector<PlannedPart>> groups_;
  /// A class is counted as this. On a model, on ranks or without a formula it is timed as this too,
  /// and the groups are only verified.
  std::shared_ptr<TensorList> list_;
  bool times_list_ = false;
  Result result_;
  Sampler sampler_;
  TimedChecks checks_;
  PairedSampler pairs_;
  std::unique_ptr<Trial> old_;
  bool timeable_ = false;
};

}  // namespace muonbench
