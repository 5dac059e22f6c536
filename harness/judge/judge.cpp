#include "harness/judge/judge.hpp"

#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "harness/judge/device_rounding.hpp"
#include "harness/judge/host_copy.hpp"
#include "harness/judge/judges.hpp"
#include "harness/judge/slips.hpp"
#include "harness/judge/step_errors.hpp"
#include "harness/support/parallel_map.hpp"
#include "kernels/support/lists.hpp"

namespace muonbench {
namespace {

std::span<const float> matrix_in(std::span<const float> batch, const Shape& shape, Index matrix) {
  return batch.subspan(matrix * shape.matrix_elements(), shape.matrix_elements());
}

// What the result would be, had it not been scaled or transposed as the claim says.
std::vector<float> as_claimed(std::vector<float> result, const Claim& claim) {
  for (float& value : result) value = static_cast<float>(value / claim.gain);
  const Index side = claim.c.shape().rows;
  for (Index first = 0; claim.is_transposed && first < std::ssize(result); first += side * side) {
    for (Index row = 0; row < side; ++row) {
      for (Index col = 0; col < row; ++col)
        std::swap(result[first + row * side + col], result[first + col * side + row]);
    }
  }
  return result;
}

}  // namespace

Judge::Judge(const InputSource& source, const Input& input)
    : input_(&input),
      storage_(source.storage()),
      matrices_(matrices_to_verify(source.shape, source.seed, source.model_elements)),
      truths_(matrices_.size()),
      step_errors_(matrices_.size()) {}

std::vector<Index> Judge::matrices_to_verify(const Shape& shape, std::uint64_t seed,
                                             Index model_elements) {
  if (std::max(shape.elements(), model_elements) > most_elements_in_full && shape.batch > 3) {
    return {0, 1 + reference::Random(seed).below(shape.batch - 2), shape.batch - 1};
  }
  std::vector<Index> all(shape.batch);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

reference::MatrixTruth& Judge::truth_of(std::size_t position) {
  const Shape& shape = input_->shape;
  std::optional<reference::MatrixTruth>& truth = truths_[position];
  return truth ? *truth
               : truth.emplace(matrix_in(input_->values, shape, matrices_[position]), shape.rows,
                               shape.cols, storage_);
}

StepCallback Judge::measure_steps(Device& device, const NewtonSchulzSpec& spec) {
  // Now, while the threads are free and the kernel has not taken its memory.
  parallel_map(matrices_.size(), matrices_.size() > 3,
               [&](std::size_t i) { return truth_of(i).rank(); });
  step_errors_.assign(matrices_.size(), {});
  return [this, meter = std::make_shared<StepMeter>(device, spec)](const StepEnd& end) {
    for (auto at = std::ranges::lower_bound(matrices_, end.first_matrix);
         at != matrices_.end() && *at < end.first_matrix + end.x.batch; ++at) {
      const auto i = at - matrices_.begin();
      step_errors_[i].push_back(meter->polar_error(end, *at, truth_of(i)));
    }
  };
}

Verdict Judge::judge_one(const Case& c, const Outputs& outputs, std::size_t position) {
  if (gradients_) return judge_muon(c, *input_, *gradients_, outputs, matrices_[position]);
  return judge_matrix(c, truth_of(position),
                      matrix_in(outputs.result, input_->shape, matrices_[position]),
                      std::exchange(step_errors_[position], {}));
}

Verdict Judge::judge_outside_sample(const Case& c, const Outputs& outputs, Index matrix) {
  if (gradients_) return judge_muon(c, *input_, *gradients_, outputs, matrix);
  const Shape& shape = input_->shape;
  reference::MatrixTruth truth(matrix_in(input_->values, shape, matrix), shape.rows, shape.cols,
                               storage_);
  return judge_matrix(c, truth, matrix_in(outputs.result, shape, matrix));
}

// How far a matrix has gone along its input, or along its first gradient, takes one pass to
// measure. It is much the same throughout a batch, and not so in one that was left out, mixed up or
// scaled.
Index Judge::least_typical(const std::vector<float>& result) const {
  const auto [batch, rows, cols] = input_->shape;
  const bool has_start = !input_->gradients.empty();
  const std::vector<float>& source = has_start ? input_->gradients.front() : input_->values;
  const std::vector<double> reach =
      parallel_map(batch, true, [&, size = rows * cols](Index matrix) {
        double along = 0;
        double squares = 0;
        for (Index i = matrix * size, at = i % std::ssize(source); i < (matrix + 1) * size; ++i) {
          along +=
              static_cast<double>(result[i] - (has_start ? input_->values[at] : 0)) * source[at];
          squares += static_cast<double>(source[at]) * source[at];
          if (++at == std::ssize(source)) at = 0;
        }
        return squares > 0 && std::isfinite(along) ? along / std::sqrt(squares) : 0;
      });
  // The sample is judged anyway, so what is like it needs no second look.
  const auto strangeness = [&](Index matrix) {
    return std::ranges::min(
        mapped(matrices_, [&](Index judged) { return std::fabs(reach[matrix] - reach[judged]); }));
  };
  Index worst = 0;
  for (Index matrix = 1; matrix < batch; ++matrix) {
    if (strangeness(matrix) > strangeness(worst)) worst = matrix;
  }
  return worst;
}

Verdict Judge::operator()(const Case& c, const Outputs& outputs) {
  Verdict verdict = judge_and_confirm(c, outputs);
  if (verdict.status == Status::fail && outputs.fault.empty() && c.settings->diagnoses)
    explain_by_device(c, verdict,
                      [&](const Case& other) { return judge_and_confirm(other, outputs); });
  return verdict;
}

Verdict Judge::judge_and_confirm(const Case& c, const Outputs& outputs) {
  Verdict verdict = judge_result(c, outputs);
  if (const Restatement restate = std::exchange(verdict.restatement, {})) {
    Claim claim{c};
    restate(claim);
    if (judge_result(claim.c, {as_claimed(outputs.result, claim)}).status != Status::pass)
      verdict.looks_like.clear();
  }
  return verdict;
}

Verdict Judge::judge_result(const Case& c, const Outputs& outputs) {
  Verdict verdict;
  if (!outputs.fault.empty()) verdict.worsen(Status::fail, outputs.fault);
  if (!c.orthogonalises()) {
    verdict.merge(judge_update(c, *input_, outputs), "");
    return verdict;
  }

  const Shape& shape = c.shape();
  if (c.is_matrix_optimizer()) gradients_.emplace(c, *input_);
  // Many matrices get a thread each. A few share the threads, and hold less memory at once.
  const std::vector<Verdict> verdicts =
      parallel_map(matrices_.size(), matrices_.size() > 3,
                   [&](std::size_t i) { return judge_one(c, outputs, i); });
  for (std::size_t i = 0; const Verdict& one : verdicts) {
    verdict.merge(one, shape.batch > 1 ? fmt::format("matrix {}: ", matrices_[i++]) : "");
  }
  if (std::ssize(matrices_) < shape.batch && !c.implementation->is_ours()) {
    if (const Index matrix = least_typical(outputs.result); !is_among(matrices_, matrix))
      verdict.merge(judge_outside_sample(c, outputs, matrix), fmt::format("matrix {}: ", matrix));
  }
  if (const Index bad = first_non_finite(outputs.result);
      bad >= 0 && verdict.status < Status::diverged) {
    verdict.worsen(
        c.implementation->is_ours() ? Status::diverged : Status::fail,
        fmt::format(
            "matrix {}, which the SVD did not cover, is not finite; run it alone for the cause",
            bad / shape.matrix_elements()));
  }
  return verdict;
}

void apply_limits(const AccuracyLimits& limits, Verdict& verdict) {
  if (verdict.status >= Status::diverged) return;
  const auto check = [&](const char* name, double value, const std::optional<double>& limit) {
    if (limit && value > *limit)
      verdict.worsen(Status::fail,
                     fmt::format("{} is {:.4g}, past your limit of {:g}", name, value, *limit));
  };
  check("orthogonality_error", verdict.accuracy.orthogonality_error, limits.orthogonality_error);
  check("polar_error", verdict.accuracy.polar_error, limits.polar_error);
  check("error_ratio", verdict.accuracy.error_ratio, limits.error_ratio);
}

void judge_method(Verdict& verdict) {
  if (verdict.status != Status::pass) return;
  for (const auto& [warning, fault] : {std::pair{"sign_reversed", "reverses a singular value of"},
                                       {"not_orthogonalised", "does not orthogonalise"}}) {
    if (verdict.has_warning(warning))
      verdict.worsen(Status::useless,
                     fmt::format("the kernel is correct, but the method {} this input", fault));
  }
}

}  // namespace muonbench
