#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/random.hpp"
#include "reference/rounding.hpp"
#include "reference/spectrum_sample.hpp"

// Independent rounding, followed to first order in the basis of the input's singular vectors.
// There each matrix is a diagonal, which is exact, plus a small random perturbation.

namespace muonbench::reference {
namespace {

constexpr double summing_variance = 0.09 * 0x1p-48;  // for each term of an fp32 sum
constexpr std::size_t largest_sample = 66;

using Values = std::vector<double>;

// Reading noise from a table is many times faster than drawing it.
const Values& noise_table() {
  static const Values table = [] {
    Random random(0);
    Values noise(16 * largest_sample * largest_sample);
    for (double& value : noise) value = random.centred();
    return noise;
  }();
  return table;
}

struct Perturbed {
  Values diagonal;
  Values error;  ///< k rows of k + 1; the last column stands for X's columns past the kth
  bool is_long = false;
};

class Draw {
 public:
  Draw(const Program& program, const SpectrumSample& sample, int seed)
      : program_(program),
        sample_(sample),
        k_(sample.values.size()),
        width_(k_ + 1),
        column_weights_(sample.weights),
        random_(seed) {
    column_weights_.push_back(
        static_cast<double>(std::max<Index>(0, program.length - program.side)));
    if (program.side > program.length) column_weights_[k_ - 1] = 0;  // columns that X lacks
  }

  double squared_error() {
    Slots<Perturbed> slots;
    slots[Slot::input] = {sample_.values, Values(k_ * width_), true};
    for (const Instruction& op : program_.instructions) {
      Perturbed out = op.right ? multiply(op, slots[op.left], slots[*op.right]) : slots[op.left];
      double variance =
          summing_variance * static_cast<double>(op.depth) * op.alpha * op.alpha * mean_square(out);
      combine(out, op, op.add ? &slots[*op.add] : nullptr);
      if (op.symmetric) variance += symmetrise(out);
      add_noise(out, variance + variance_of(format_of(program_.storage), out), op.symmetric);
      slots[op.out] = std::move(out);
    }
    return sum_of_squares(slots[Slot::x].error);
  }

 private:
  [[nodiscard]] double entries(bool is_long) const {
    return static_cast<double>(program_.side) *
           static_cast<double>(is_long ? program_.length : program_.side);
  }
  [[nodiscard]] double mean_square(const Perturbed& m) const {
    return std::pow(sample_.norm_of(m.diagonal), 2) / entries(m.is_long);
  }
  [[nodiscard]] double variance_of(const Format& format, const Perturbed& m) const {
    return rounding_variance * std::pow(format.unit_roundoff, 2) * mean_square(m) +
           std::pow(format.smallest_spacing, 2) / 12;
  }
  [[nodiscard]] double sum_of_squares(const Values& error) const {
    double sum = 0;
    for (std::size_t i = 0; i < k_; ++i) {
      const double* row = &error[i * width_];
      double row_sum = 0;
#pragma omp simd reduction(+ : row_sum)
      for (std::size_t j = 0; j < width_; ++j) row_sum += column_weights_[j] * row[j] * row[j];
      sum += sample_.weights[i] * row_sum;
    }
    return sum;
  }

  const double* noise_for(const Perturbed& m) {
    const Values& table = noise_table();
    return &table[random_.below(std::ssize(table) - std::ssize(m.error))];
  }

  void add_noise(Perturbed& m, double variance, bool symmetric) {
    const double* noise = noise_for(m);
    const double size = std::sqrt(variance);
    for (std::size_t i = 0; i < m.error.size(); ++i) m.error[i] += size * noise[i];
    if (!symmetric) return;
    for (std::size_t i = 0; i < k_; ++i) {
      for (std::size_t j = 0; j < i; ++j) m.error[j * width_ + i] = m.error[i * width_ + j];
    }
  }

  // Mirroring keeps the size of the antisymmetric part, but scatters it: a third stays in its row,
  // a third in its column, and a third goes anywhere. This does the first two in the lower
  // triangle, which `add_noise` then mirrors, and returns the variance of the last.
  double symmetrise(Perturbed& m) {
    Values row_thirds(k_);
    for (std::size_t i = 0; i < k_; ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        const double half = (m.error[i * width_ + j] - m.error[j * width_ + i]) / 2;
        m.error[i * width_ + j] -= half;
        row_thirds[i] += sample_.weights[j] * half * half;
        row_thirds[j] += sample_.weights[i] * half * half;
      }
    }
    const auto side = static_cast<double>(program_.side);
    for (double& size : row_thirds) size = std::sqrt(size / side / 3);
    const double* by_row = noise_for(m);
    const double* by_column = noise_for(m);
    for (std::size_t i = 0; i < k_; ++i) {
      for (std::size_t j = 0, at = i * width_; j <= i; ++j, ++at)
        m.error[at] += row_thirds[i] * by_row[at] + row_thirds[j] * by_column[at];
    }
    return std::pow(sample_.norm_of(row_thirds), 2) / side;
  }

  Perturbed cut_to_tf32(Perturbed m) {
    add_noise(m, variance_of(tf32_format, m), false);
    return m;
  }

  Perturbed multiply(const Instruction& op, const Perturbed& left, const Perturbed& right) {
    if (!op.tf32) return product(left, right, op.is_gram());
    const Perturbed cut = cut_to_tf32(left);
    return product(cut, op.is_gram() ? cut : cut_to_tf32(right), op.is_gram());
  }

  // (a + P)(b + Q) = ab + Pb + aQ, and for X X^T the second term is the first's transpose.
  [[nodiscard]] Perturbed product(const Perturbed& a, const Perturbed& b, bool is_gram) const {
    Perturbed out{a.diagonal, Values(k_ * width_), b.is_long && !is_gram};
    for (std::size_t i = 0; i < k_; ++i) {
      out.diagonal[i] *= b.diagonal[i];
      double* row = &out.error[i * width_];
      const double d = a.diagonal[i];
      for (std::size_t j = 0; j < k_; ++j) row[j] = a.error[i * width_ + j] * b.diagonal[j];
      if (is_gram) {
        for (std::size_t j = 0; j < k_; ++j) row[j] += d * b.error[j * width_ + i];
      } else {
        for (std::size_t j = 0; j < width_; ++j) row[j] += d * b.error[i * width_ + j];
      }
    }
    return out;
  }

  static void combine(Perturbed& out, const Instruction& op, const Perturbed* add) {
    const Perturbed& other = add != nullptr ? *add : out;  // beta is 0 without an addend
    for (std::size_t i = 0; i < out.diagonal.size(); ++i) {
      out.diagonal[i] = op.alpha * out.diagonal[i] + op.beta * other.diagonal[i] + op.diagonal;
    }
    for (std::size_t i = 0; i < out.error.size(); ++i) {
      out.error[i] = op.alpha * out.error[i] + op.beta * other.error[i];
    }
  }

  const Program& program_;
  const SpectrumSample& sample_;
  std::size_t k_;
  std::size_t width_;
  Values column_weights_;
  Random random_;
};

}  // namespace

double white_error(const Program& program, const SpectrumSample& sample) {
  std::array<double, 16> squares{};
  const auto draw = [&](int first, int last) {
#pragma omp parallel for if (sample.values.size() > 16)
    for (int i = first; i < last; ++i) squares.at(i) = Draw(program, sample, i).squared_error();
    return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0) / last);
  };
  // Where many entries share the error, a few draws already agree.
  constexpr int few = 4;
  const double estimate = draw(0, few);
  const auto [least, most] = std::ranges::minmax(std::span(squares).first(few));
  return most <= 1.25 * least ? estimate : draw(few, squares.size());
}

}  // namespace muonbench::reference
