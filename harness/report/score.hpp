#pragma once

#include <cmath>

#include "harness/report/row/row.hpp"

namespace muonbench {

/// A suite's score: the geometric mean of calls a second, so that each case counts alike.
class Score {
 public:
  void add(const ReportRow& row) {
    if (row.status != Status::pass || !row.time_ms.median) return;
    log_sum_ += std::log(1e3 / *row.time_ms.median);
    ++cases_;
  }
  /// Only where every case passed and was timed.
  [[nodiscard]] std::optional<Ending::Score> of(const std::string& suite, std::size_t cases) const {
    if (cases_ != cases) return std::nullopt;
    return Ending::Score{suite, std::exp(log_sum_ / static_cast<double>(cases))};
  }

 private:
  double log_sum_ = 0;
  std::size_t cases_ = 0;
};

}  // namespace muonbench
