#include "cli/shard.hpp"

#include "harness/ranks/deal.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {

Flag shard_flag() {
  return {"shard", "I/N", "only part I of N of the sweep's inputs; count from 0 or from 1",
          "Modes"};
}

std::vector<Case> chosen_shard(const Arguments& arguments, const std::vector<Case>& cases) {
  const auto text = arguments.value("shard");
  if (!text) return cases;
  if (arguments.has("baseline"))
    throw InputError("--shard runs only a part; join the parts with report, and then compare");
  const std::vector<std::string_view> numbers = split(*text, '/');
  if (numbers.size() != 2)
    throw InputError("--shard: expected I/N, such as 3/8, found {}", in_quotes(*text));
  return in_context("--shard", [&] {
    const auto count = static_cast<int>(integer_between(numbers.back(), 1, 1'000'000));
    return share_of(cases, static_cast<int>(integer_between(numbers.front(), 0, count)) % count,
                    count);
  });
}

}  // namespace muonbench::cli
