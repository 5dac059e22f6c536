#include "harness/inputs/models/split_text.hpp"

#include <algorithm>

#include "kernels/support/errors.hpp"
#include "kernels/support/names.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

constexpr Index most_blocks = 65'536;
constexpr Index largest_size = 1'000'000'000;
constexpr std::string_view interleaved = "interleaved:";

Index size_in(std::string_view word, std::string_view text) {
  const auto size = to_integer(trim(word));
  if (!size || *size < 1 || *size > largest_size) {
    throw InputError(
        "expected a number of equal blocks such as 4, sizes such as 2048+512+512 or "
        "interleaved:512+128+128, or for a model qkv, heads or swiglu; found {}",
        in_quotes(text));
  }
  return *size;
}

void check_count(Index blocks) {
  if (blocks > most_blocks) throw InputError("a split has at most {} blocks", most_blocks);
}

}  // namespace

Split parse_split(std::string_view text) {
  std::string sizes = lower_case(trim(text));
  Split result{.interleaved = sizes.starts_with(interleaved)};
  if (result.interleaved) sizes.erase(0, interleaved.size());
  if (!result.interleaved && sizes.find_first_of("+x") == std::string::npos) {
    result.equal_blocks = size_in(sizes, text);
    check_count(result.equal_blocks);
    return result;
  }
  for (const std::string_view term : split(sizes, '+')) {
    const auto times = term.find('x');
    const Index count = times == std::string_view::npos ? 1 : size_in(term.substr(0, times), text);
    check_count(std::ssize(result.sizes) + count);
    result.sizes.insert(result.sizes.end(), count, size_in(term.substr(times + 1), text));
  }
  if (result.sizes.size() == 1)
    throw InputError("{} is one block; join two or more sizes with +", in_quotes(text));
  return result;
}

std::string split_text(const Split& split) {
  if (split.sizes.empty()) return std::to_string(split.equal_blocks);
  std::vector<std::string> terms;
  for (auto first = split.sizes.begin(); first != split.sizes.end();) {
    const auto count =
        std::find_if(first, split.sizes.end(), [&](Index size) { return size != *first; }) - first;
    terms.push_back(count > 3 ? fmt::format("{}x{}", count, *first) : std::to_string(*first));
    first += count > 3 ? count : 1;
  }
  return std::string(split.interleaved ? interleaved : "") + join(terms, "+");
}

SplitChoice SplitChoice::parse(std::string_view text) {
  const std::string name = folded(trim(text));
  if (name == "none") return {};
  if (name.find_first_of("0123456789") != std::string::npos) return {parse_split(text)};
  std::vector<std::string_view> words = split(name, '+');
  std::ranges::transform(words, words.begin(), trim);
  for (const std::string_view word : words) {
    if (std::ranges::count(split_kinds, word) == 0)
      reject_name("split", word, {split_kinds.begin(), split_kinds.end()});
  }
  SplitChoice choice;
  std::ranges::copy_if(split_kinds, std::back_inserter(choice.kinds),
                       [&](std::string_view kind) { return std::ranges::count(words, kind) > 0; });
  return choice;
}

std::string SplitChoice::text() const {
  return kinds.empty() ? split_text(sizes) : join({kinds.begin(), kinds.end()}, "+");
}

}  // namespace muonbench
