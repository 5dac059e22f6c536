#include "cli/shard.hpp"

#include "harness/ranks/deal.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {

Flag shard_flag() {
  return {"shard", "I/N", "only part I of N of the sweep's inputs; count from 0 or from 1",
          "Modes"};
}

std::optional<Shard> shard_of(const Arguments& arguments) {
  const auto text = arguments.value("shard");
  if (!text) return std::nullopt;
  if (arguments.has("baseline"))
    throw InputError("--shard runs only a part; join the parts with report, and then compare");
  const std::vector<std::string_view> numbers = split(*text, '/');
  if (numbers.size() != 2)
    throw InputError("--shard: expected I/N, such as 3/8, found {}", in_quotes(*text));
  return in_context("--shard", [&] {
    const auto count = static_cast<int>(integer_between(numbers.back(), 1, 1'000'000));
    const auto number = static_cast<int>(integer_between(numbers.front(), 0, count));
    return Shard{number == 0 ? count : number, count};
  });
}

std::vector<Case> chosen_shard(const Arguments& arguments, const std::vector<Case>& cases) {
  const std::optional<Shard> shard = shard_of(arguments);
  return shard ? share_of(cases, shard->number % shard->count, shard->count) : cases;
}

}  // namespace muonbench::cli
