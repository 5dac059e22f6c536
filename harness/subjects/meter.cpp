#include "harness/subjects/meter.hpp"

namespace muonbench {
namespace {

// The first step makes the state, and may compile.
Counts most_after_first(const std::vector<Worker::Answer>& steps) {
  Counts most;
  for (const Worker::Answer& step : std::span(steps).subspan(1)) {
    for (const nlohmann::json& rank : of_each_rank(step)) {
      for (const auto& [name, count] : count_names) {
        const nlohmann::json value = rank.at("counts").value(name, nlohmann::json());
        if (!value.is_null()) most.*count = std::max((most.*count).value_or(0), value.get<Index>());
      }
    }
  }
  return most;
}

}  // namespace

int steps_to_count(const Case& c) {
  constexpr Index small = Index{1} << 22;
  return std::max(c.input->iterations, 1 + (c.shape().elements() <= small ? 20 : 10));
}

std::vector<nlohmann::json> of_each_rank(const Worker::Answer& answer) {
  return answer.fields.value("ranks", std::vector<nlohmann::json>(1, answer.fields));
}

Counts counts_from(const std::function<std::vector<Worker::Answer>(const char* what)>& measure,
                   const DeviceInfo& device) {
  Counts counts = most_after_first(measure("counts"));
  if (!device.is_host) counts.launches = most_after_first(measure("kernels")).launches;
  return counts;
}

}  // namespace muonbench
