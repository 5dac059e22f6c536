#include "kernels/support/names.hpp"

#include <numeric>

#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> before_last(b.size() + 1);
  std::vector<std::size_t> last(b.size() + 1);
  std::iota(last.begin(), last.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    std::vector<std::size_t> row(b.size() + 1, i);
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
    before_last = std::exchange(last, std::move(row));
  }
  return last.back();
}

}  // namespace

std::string folded(std::string_view name) {
  return replace_all(lower_case(trim(ascii_punctuation(name))), "-", "_");
}

std::string unknown_name_message(std::string_view what, std::string_view name,
                                 const std::vector<std::string>& choices) {
  constexpr std::size_t most_listed = 14;
  std::string message = fmt::format("unknown {} {}", what, in_quotes(name));
  if (choices.empty()) return message;
  const std::string typed = folded(name.substr(0, 64));
  const auto nearest = std::ranges::min_element(
      choices, {}, [&](const std::string& choice) { return edit_distance(typed, folded(choice)); });
  message += fmt::format("; did you mean {}?", in_quotes(*nearest));
  if (choices.size() <= most_listed) message += " The choices are " + join(choices, ", ");
  return message;
}

void reject_name(std::string_view what, std::string_view name,
                 const std::vector<std::string>& choices) {
  throw InputError("{}", unknown_name_message(what, name, choices));
}

}  // namespace muonbench
