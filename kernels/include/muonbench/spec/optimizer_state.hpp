#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "muonbench/spec/optimizer_settings.hpp"

namespace muonbench {

/// What an optimizer remembers of one parameter.
struct ParameterState {
  std::string name{};
  Shape shape{};
  Method method = Method::muon;
  MomentumForm momentum_form = MomentumForm::average;
  /// The momentum, and then any second moment. An array with a value for each element has the
  /// state's `type`; one with a value for each row or column is fp32.
  std::vector<std::vector<std::byte>> moments{};
  std::vector<float> values{};  ///< the parameter itself, or empty
  std::string lanes{};  ///< what NorMuon's variances belong to, such as "24 rows, 80 columns"
};

/// All that a run needs to go on, besides its settings. It is in the host's memory.
struct OptimizerState {
  std::int64_t steps = 0;  ///< taken so far
  Storage type = Storage::fp32;
  std::vector<ParameterState> parameters{};
  std::string device{};  ///< the kind that the plans are for
  std::vector<ShapePlan> plans{};
  std::map<std::string, std::string> notes{};  ///< the caller's own, which a file keeps
};

}  // namespace muonbench
