#include "harness/inputs/generators.hpp"

#include <array>

#include "kernels/support/errors.hpp"
#include "kernels/support/names.hpp"
#include "kernels/support/text.hpp"
#include "reference/matrix.hpp"

namespace muonbench {
namespace {

using reference::Matrix;
using reference::Random;

double gaussian(Random& random) { return random.gaussian(); }
double uniform(Random& random) { return 2 * random.unit() - 1; }

double student_t3(Random& random) {
  const double chi_square = -2 * std::log(random.unit()) + std::pow(random.gaussian(), 2);
  return random.gaussian() / std::sqrt(chi_square / 3);
}

Matrix gaussian_matrix(Index rows, Index cols, Random& random) {
  Matrix m(rows, cols);
  for (double& value : m.values) value = random.gaussian();
  return m;
}

std::vector<double> with_spectrum(Index rows, Index cols, Random& random, auto value_at) {
  const Index k = std::min(rows, cols);
  Matrix left = orthonormal_rows(gaussian_matrix(k, rows, random));
  const Matrix right = orthonormal_rows(gaussian_matrix(k, cols, random));
  for (Index i = 0; i < k; ++i) {
    const double value =
        value_at(i, static_cast<double>(i) / static_cast<double>(std::max<Index>(1, k - 1)));
    for (double& entry : left.row(i)) entry *= value;
  }
  return multiply(left, right, reference::Transposed::left).values;
}

std::vector<double> with_condition(Index rows, Index cols, double condition, Random& random) {
  return with_spectrum(rows, cols, random,
                       [&](Index, double place) { return std::pow(condition, -place); });
}

// The first steps act on large singular values only, and the many small ones pin the norm down.
std::vector<double> with_spikes(Index rows, Index cols, double /*parameter*/, Random& random) {
  constexpr std::array spikes{0.66, 0.45, 0.31, 0.21, 0.15};
  const double rest = std::min(0.1, 1 / std::sqrt(static_cast<double>(std::min(rows, cols))));
  const double size = 1 + random.unit();  // so that the norm is no round number
  return with_spectrum(rows, cols, random, [&](Index i, double place) {
    return size * (i < std::ssize(spikes) ? spikes.at(i) : rest * std::pow(10, -place));
  });
}

double nothing(const Shape& /*shape*/, Index /*index*/, double /*parameter*/, double /*step*/) {
  return 0;
}

double by_matrix(const Shape& shape, Index index, double /*parameter*/, double /*step*/) {
  return std::array{1.0, 100.0, 0.0, 0.01}.at(index / shape.matrix_elements() % 4);
}

// The last row, the last column and the last entry each get about a tenth of the squared norm.
double at_edges(const Shape& shape, Index index, double /*parameter*/, double /*step*/) {
  const auto share = [](Index others) {
    return std::max(1.0, std::sqrt(static_cast<double>(others) / 8));
  };
  const bool in_last_row = index / shape.cols % shape.rows == shape.rows - 1;
  const bool in_last_col = index % shape.cols == shape.cols - 1;
  if (in_last_row && in_last_col) return share(shape.matrix_elements());
  if (in_last_row) return share(shape.rows);
  return in_last_col ? share(shape.cols) : 1;
}

// One entry in 11 is always zero, and another is zero at every second step.
double by_entry(const Shape& /*shape*/, Index index, double /*parameter*/, double step) {
  const Index kind = index % 11;
  if (kind == 10 || (kind == 9 && std::fmod(step, 2) == 1)) return 0;
  return kind == 9 ? 1 : std::pow(10.0, static_cast<double>(1 - kind));
}

double fading(const Shape& /*shape*/, Index /*index*/, double half_life, double step) {
  return std::exp2(-step / half_life);
}

double stopping(const Shape& /*shape*/, Index /*index*/, double last, double step) {
  return step <= last ? 1 : 0;
}

std::vector<double> with_rank(Index rows, Index cols, double rank, Random& random) {
  const auto inner = static_cast<Index>(std::min(rank, static_cast<double>(std::min(rows, cols))));
  const Matrix left = gaussian_matrix(rows, inner, random);
  return multiply(left, gaussian_matrix(inner, cols, random)).values;
}

constexpr std::array all_generators{
    Generator{
        .name = "gaussian", .summary = "independent standard normal entries", .draw = gaussian},
    Generator{.name = "uniform", .summary = "independent entries in (-1, 1)", .draw = uniform},
    Generator{.name = "heavy_tail",
              .summary = "Student's t with 3 degrees of freedom",
              .draw = student_t3},
    Generator{.name = "cond",
              .example = "1e4",
              .summary = "singular values log-spaced from 1 down to 1/N",
              .build = with_condition},
    Generator{.name = "rank",
              .example = "8",
              .whole_parameter = true,
              .summary = "a product of two Gaussian matrices, of rank N",
              .build = with_rank},
    Generator{.name = "spiked",
              .summary = "five large singular values above many small ones, for --response",
              .build = with_spikes},
    Generator{.name = "zeros", .summary = "nothing but zeros", .draw = gaussian, .weight = nothing},
    Generator{.name = "unequal",
              .summary = "Gaussian matrices of a batch, times 1, 100, 0 and 0.01 in turn",
              .draw = gaussian,
              .weight = by_matrix},
    Generator{.name = "edges",
              .summary = "Gaussian, with much of the energy in the last row, column and entry",
              .draw = gaussian,
              .weight = at_edges},
    Generator{.name = "mixed",
              .summary = "Gaussian entries of sizes from 1e-7 to 10, with exact zeros",
              .draw = gaussian,
              .weight = by_entry},
    Generator{.name = "fading",
              .example = "10",
              .summary = "Gaussian gradients that halve every N steps",
              .draw = gaussian,
              .weight = fading},
    Generator{.name = "stops",
              .example = "10",
              .whole_parameter = true,
              .summary = "Gaussian gradients for N steps, and then zeros",
              .draw = gaussian,
              .weight = stopping},
};

}  // namespace

std::span<const Generator> generators() { return all_generators; }

std::optional<Distribution> Distribution::parse(std::string_view text) {
  const auto colon = text.find(':');
  const Generator* generator = find_row(all_generators, text.substr(0, colon));
  if (generator == nullptr) return std::nullopt;
  if (generator->example.empty()) {
    if (colon != std::string_view::npos) throw InputError("{} takes no parameter", generator->name);
    return Distribution{generator};
  }
  const auto number =
      colon == std::string_view::npos ? std::nullopt : to_number(text.substr(colon + 1));
  if (!number || *number < 1 || (generator->whole_parameter && *number != std::floor(*number))) {
    throw InputError("{} needs a {}number of at least 1, as in {}:{}", in_quotes(text),
                     generator->whole_parameter ? "whole " : "", generator->name,
                     generator->example);
  }
  return Distribution{generator, *number};
}

std::string Distribution::name() const {
  const std::string name(generator->name);
  return generator->example.empty() ? name : name + ":" + number_text(parameter);
}

std::vector<float> Distribution::generate(const Shape& shape, std::uint64_t seed,
                                          std::uint64_t stream) const {
  const std::uint64_t key = Random(seed, stream).bits();
  std::vector<float> values(shape.elements());
  if (generator->build != nullptr) {
    for (Index matrix = 0; matrix < shape.batch; ++matrix) {
      Random random(key, matrix);
      std::ranges::transform(generator->build(shape.rows, shape.cols, parameter, random),
                             values.begin() + matrix * shape.matrix_elements(),
                             [](double x) { return static_cast<float>(x); });
    }
    return values;
  }
  constexpr Index stretch = 1 << 14;
#pragma omp parallel for
  for (Index first = 0; first < shape.elements(); first += stretch) {
    Random random(key, first);
    for (Index i = first; i < std::min(first + stretch, shape.elements()); ++i) {
      const double weight =
          generator->weight == nullptr
              ? 1
              : generator->weight(shape, i, parameter, static_cast<double>(stream));
      values[i] = static_cast<float>(weight * generator->draw(random));
    }
  }
  return values;
}

}  // namespace muonbench
