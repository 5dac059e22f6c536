#pragma once

#include "harness/subjects/answer_source.hpp"

namespace muonbench::pack {

/// Answers as a kernel that takes every setting, and records what it is asked.
class StandIn final : public AnswerSource {
 public:
  /// A case from its input to its result, or any other scenario.
  struct Recorded {
    std::vector<std::size_t> events{};
    nlohmann::json labels = nlohmann::json::object();  ///< that say when the runner plays it
    std::string outcome = "taken";
  };

  std::string kind = "function";  ///< or a class, of "torch" or of "jax"
  /// A bit for each guess that it is next tried with: it declines that, or packs its state.
  unsigned unusual_guesses = 0;
  int guesses = 0;  ///< so far
  /// After the leading one, in the matrix products of its device.
  int operand_bits = 23;
  int sum_bits = 23;

  std::vector<Recorded> scenarios;

  std::vector<Worker::Answer> play(const Worker::Scenario& scenario) override;

  /// The "events", "lists" and "scenarios" of scenarios.json.
  [[nodiscard]] nlohmann::json recording() const;
  void write_arrays(std::ostream& out) const;

 private:
  std::size_t keep_event(const Worker::Event& event);
  nlohmann::json keep_array(Bytes array, bool holds_floats);
  [[nodiscard]] Worker::Answer answer_to(const Worker::Event& event,
                                         const Worker::Scenario& scenario) const;

  struct Array {
    std::vector<std::byte> bytes;
    bool holds_floats;
  };
  std::vector<Array> arrays_;
  std::multimap<std::string, std::size_t> arrays_by_start_;
  std::vector<nlohmann::json> events_;
  std::map<std::string, std::size_t> events_by_text_;
};

}  // namespace muonbench::pack
