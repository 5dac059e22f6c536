#pragma once

#include "harness/subjects/worker.hpp"

namespace muonbench {

/// Takes the place of every worker's process for as long as it lives, to write a pack or to judge
/// one. So no kernel can be run meanwhile, whoever asks.
class AnswerSource : boost::noncopyable {
 public:
  AnswerSource() { installed = this; }
  virtual ~AnswerSource() { installed = nullptr; }

  /// An answer for each event, up to any refusal. A crash or a hang is an error that "is_fatal".
  virtual std::vector<Worker::Answer> play(const Worker::Scenario& scenario) = 0;

  static AnswerSource* current() { return installed; }

 private:
  static inline AnswerSource* installed = nullptr;
};

}  // namespace muonbench
