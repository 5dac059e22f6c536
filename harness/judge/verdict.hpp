#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/support/names.hpp"
#include "reference/matrix_truth.hpp"

namespace muonbench {

/// From the best to the worst, as far as a batch's matrices go.
enum class Status : std::uint8_t { pass, unverified, useless, diverged, fail, skipped, error };

inline constexpr auto status_names =
    std::to_array<Named<Status>>({{"pass", Status::pass},
                                  {"fail", Status::fail},
                                  {"diverged", Status::diverged},
                                  {"useless", Status::useless},
                                  {"unverified", Status::unverified},
                                  {"skipped", Status::skipped},
                                  {"error", Status::error}});

/// Above this predicted error, first-order reasoning about the end result no longer holds.
inline constexpr double noise_limit = 0.1;

struct Warning {
  std::string word;    ///< stable, for programs
  std::string advice;  ///< for people
};

/// Entry i is the error after i + 1 steps. A list is empty where it is not known.
struct StepErrors {
  std::vector<double> polar_error;
  std::vector<double> method_error;
};

/// What a kernel does to inputs of each size, beside the exact answer. See response_test.hpp.
struct Response {
  std::vector<double> input{};
  std::vector<double> exact{};
  std::vector<double> measured{};
  double lr = reference::no_value;  ///< that an optimizer seems to have, over the given one
  double weight_decay = reference::no_value;  ///< likewise
};

struct Claim;
/// Turns what a result is said to be into another method, as which it can then be judged.
using Restatement = std::function<void(Claim& claim)>;

struct Verdict {
  Status status = Status::pass;
  std::string reason{};
  std::string looks_like{};   ///< another method that a wrong result would pass as
  Restatement restatement{};  ///< of `looks_like`, if that is still to be confirmed
  std::vector<Warning> warnings{};
  reference::Accuracy accuracy{};
  Index verified_matrices = 0;
  bool judged = false;  ///< it was compared with the reference
  StepErrors by_step{};
  Response response{};
  /// Of the parameters' slack, for a rule that rounding can turn either way. See slack.hpp.
  struct {
    double rms = 0;
    double largest = 0;
  } slack{};
  /// Of a failure on a device with coarse products: a right kernel's error there, over this one's.
  double device_share = reference::no_value;

  /// Keeps the worse status, and the first reason for it.
  void worsen(Status new_status, std::string new_reason);
  /// Keeps the first warning with each word.
  void warn(std::string word, std::string advice);
  [[nodiscard]] bool has_warning(std::string_view word) const {
    return std::ranges::count(warnings, word, &Warning::word) > 0;
  }
  /// Rounding noise could hide a bug. Our own kernel still passes on the check of each operation,
  /// but nothing vouches for an external one, which is unverified. `risk` ends the reason for that.
  void note_noise(
      bool is_ours, const std::string& cause, const char* risk,
      const char* remedy = "a higher precision or fewer steps would amplify rounding noise less");
  /// Takes in the verdict on another matrix of the batch, keeping the worst of each measure.
  void merge(const Verdict& other, const std::string& reason_prefix);
};

/// What a subject computed, as fp32 on the host.
struct Outputs {
  std::vector<float> result;                ///< the orthogonalised matrices, or the last parameters
  std::vector<std::vector<float>> state{};  ///< empty where it cannot be seen
  std::string fault{};                      ///< something wrong that was seen on the way
  /// What Newton-Schulz gave in the last step of our own Muon, laid out like the parameters.
  std::vector<float> last_orthogonal{};
};

}  // namespace muonbench
