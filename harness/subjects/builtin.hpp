#pragma once

#include <list>
#include <optional>

#include "harness/subjects/operands.hpp"
#include "harness/subjects/subject.hpp"
#include "kernels/step/model_step.hpp"

namespace muonbench {

/// One part of a case (see parts.hpp), and how our kernel is to carry it out.
struct PlannedPart {
  Case c;
  std::vector<Plan> plans{};  ///< one for each of its block_cases, if it orthogonalises
};

/// Our own kernel for a case. What is timed is a recording of one call.
class BuiltinSubject final : public Subject {
 public:
  /// All but `parts` must outlive this. With a link it is one rank's side, and gives its shards.
  BuiltinSubject(Device& device, const Input& input, std::vector<PlannedPart> parts,
                 Link* link = nullptr);
  BuiltinSubject(Device& device, const Case& c, const Input& input, const Plan& plan)
      : BuiltinSubject(device, input, {{c, std::vector(c.blocks().size(), plan)}}) {}

  /// Runs with every operation checked, then by the timed path, which must give the same bits.
  std::vector<Outputs> compute() override;
  double time_call(Cache cache) override;
  double time_undisturbed(Cache cache) override;
  double time_burst(int calls) override;
  std::vector<double> time_parts() override;
  void profile(const std::string& name) override;
  [[nodiscard]] std::vector<Bytes> memory() const override;

  /// For the checked run of a Newton-Schulz case on one rank.
  void call_after_each_step(StepCallback callback) { after_step_ = std::move(callback); }
  /// One call, not recorded, through the constructor's device or one that forwards to it.
  void call(Device& device) const;
  /// The products of one call, none of which is run.
  [[nodiscard]] std::vector<Product> products() const;

 private:
  [[nodiscard]] int micro_batches() const { return parts_.front().c.input->micro_batches; }
  void add_micro_batch(Device& device) const {
    if (step_) step_->add_micro_batch(device);
  }
  /// A call but for its micro-batches.
  void finish_call(Device& device, const Watcher& watcher = {}, const StepCallback& after_step = {},
                   const OrthogonalCallback& observe = {}) const;
  std::vector<Outputs> run_case(const Work& add_micro_batch, const Work& finish);
  std::vector<Outputs> run_checked();
  void record();
  void replay() const;

  Device* device_;
  std::vector<PlannedPart> parts_;
  std::list<Input> shards_;
  std::vector<Operands> operands_;
  std::optional<NewtonSchulz> newton_schulz_;
  std::optional<ParallelNewtonSchulz> parallel_;
  std::optional<ModelStep> step_;
  StepCallback after_step_;
  bool has_run_ = false;
  Work recorded_micro_batch_ = [] {};
  Work recorded_finish_;
};

}  // namespace muonbench
