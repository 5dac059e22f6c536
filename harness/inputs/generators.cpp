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

std::vector<double> with_condition(Index rows, Index cols, double condition, Random& random) {
  const Index k = std::min(rows, cols);
  Matrix left = orthonormal_rows(gaussian_matrix(k, rows, random));
  const Matrix right = orthonormal_rows(gaussian_matrix(k, cols, random));
  for (Index i = 1; i < k; ++i) {
    const double value = std::pow(condition, -static_cast<double>(i) / static_cast<double>(k - 1));
    for (double& entry : left.row(i)) entry *= value;
  }
  return multiply(left, right, reference::Transposed::left).values;
}

std::vector<double> with_rank(Index rows, Index cols, double rank, Random& random) {
  const auto inner = static_cast<Index>(std::min(rank, static_cast<double>(std::min(rows, cols))));
  const Matrix left = gaussian_matrix(rows, inner, random);
  return multiply(left, gaussian_matrix(inner, cols, random)).values;
}

constexpr std::array table{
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
};

}  // namespace

std::span<const Generator> generators() { return table; }

std::optional<Distribution> Distribution::parse(std::string_view text) {
  const auto colon = text.find(':');
  const Generator* generator = find_row(table, text.substr(0, colon));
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
    for (float& value :
         std::span(values).subspan(first, std::min(stretch, shape.elements() - first))) {
      value = static_cast<float>(generator->draw(random));
    }
  }
  return values;
}

}  // namespace muonbench
