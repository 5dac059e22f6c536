#pragma once

#include "harness/run/training.hpp"

namespace muonbench {

void warn_not_counted(Verdict& verdict, std::string_view cause);

/// An optimizer class or an optax factory as a trainer uses it: one optimizer over a whole list of
/// tensors, in one process or on the case's ranks. It needs no formula.
class TensorList {
 public:
  /// On those tensors, or else on the case's: a model's, or the matrices of a batch. A class that
  /// refuses the list is left with Muon's matrices. The case and the bench must outlive this.
  TensorList(const Case& c, Bench& bench, const std::vector<Route>& routes = {});

  /// Fails a class that moves nothing, or makes a parameter that is not finite.
  void try_steps(Verdict& verdict);
  /// Over steps of their own.
  Counts count();
  /// For timing. This must outlive it, and have no other use meanwhile.
  std::unique_ptr<Subject> subject();
  /// Of its array library, once it has been stepped.
  [[nodiscard]] const std::string& version() const { return version_; }

 private:
  class Stepper;

  /// Gives why it refuses the whole list, if it does.
  std::string drop_refused_tensors();
  /// Many classes say in an argument how often they do their costly work.
  int steps_in_a_cycle();
  /// The ids of the tensors that it did not move.
  Ids unmoved_tensors();

  const Case* case_;
  Device* device_;
  Trainee trainee_;
  std::vector<Tensors> tensors_;
  Ids matrices_;  ///< those that Muon would update
  bool is_tried_ = false;
  std::string version_;
};

}  // namespace muonbench
