#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace muonbench {

/// A bad flag or a bad file, found before anything ran.
class InputError : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit InputError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

/// A subject cannot take a case, which is then skipped.
class Unsupported : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Runs `work`, and puts `place` in front of any InputError that it throws.
template <class Work>
decltype(auto) in_context(std::string_view place, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

}  // namespace muonbench
