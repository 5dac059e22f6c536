#include "cli/shard.hpp"

#include "kernels/support/text.hpp"

namespace muonbench::cli {

Flag shard_flag() {
  return {"shard", "I/N", "run only shard I of N, split by input; I may count from 0 or from 1",
          "Modes"};
}

std::optional<Shard> shard_of(const Arguments& arguments) {
  if (arguments.has("shard") && arguments.has("baseline"))
    throw InputError(
        "--shard cannot be used with --baseline; join the parts with 'muonbench report', and then "
        "use 'muonbench compare'");
  return arguments.parsed("shard", [](std::string_view text) {
    const std::vector<std::string_view> numbers = split(text, '/');
    if (numbers.size() != 2)
      throw InputError("expected I/N, such as 3/8, found {}", in_quotes(text));
    const auto count = static_cast<int>(integer_between(numbers.back(), 1, 1'000'000));
    const auto number = static_cast<int>(integer_between(numbers.front(), 0, count));
    return Shard{number == 0 ? count : number, count};
  });
}

}  // namespace muonbench::cli
