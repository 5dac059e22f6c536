#include "harness/judge/verdict.hpp"

#include <cmath>

namespace muonbench {
namespace {

// An error that is not a number is the worst.
void keep_worst(std::vector<double>& errors, const std::vector<double>& others) {
  errors.resize(std::max(errors.size(), others.size()));
  for (std::size_t i = 0; i < others.size(); ++i) {
    if (std::isnan(others[i]) || others[i] > errors[i]) errors[i] = others[i];
  }
}

}  // namespace

void Verdict::worsen(Status new_status, std::string new_reason) {
  if (new_status <= status) return;
  status = new_status;
  reason = std::move(new_reason);
}

void Verdict::warn(std::string word, std::string advice) {
  if (!has_warning(word)) warnings.push_back({std::move(word), std::move(advice)});
}

void Verdict::note_noise(bool is_ours, const std::string& cause, const char* risk,
                         const char* remedy) {
  warn("noise_dominated", cause + "; " + remedy);
  if (!is_ours) worsen(Status::unverified, cause + risk);
}

void Verdict::merge(const Verdict& other, const std::string& reason_prefix) {
  using reference::Accuracy;
  if (other.status > status) {
    looks_like = other.looks_like;
    restatement = other.restatement;
  }
  if (other.status > status || response.input.empty()) response = other.response;
  worsen(other.status, reason_prefix + other.reason);
  for (const auto& [word, advice] : other.warnings) warn(word, advice);

  // A matrix that is not finite has no measures, and the finite ones must not stand in for it.
  const auto is_lost = [](const Verdict& v) {
    return v.judged && std::isnan(v.accuracy.arithmetic_error);
  };
  if (is_lost(other)) accuracy = other.accuracy;
  if (!is_lost(*this) && !is_lost(other)) {
    for (double Accuracy::* field :
         {&Accuracy::orthogonality_error, &Accuracy::polar_error, &Accuracy::method_error,
          &Accuracy::arithmetic_error, &Accuracy::error_ratio, &Accuracy::sigma_max}) {
      accuracy.*field = std::fmax(accuracy.*field, other.accuracy.*field);
    }
    for (double Accuracy::* field : {&Accuracy::alignment, &Accuracy::sigma_min}) {
      accuracy.*field = std::fmin(accuracy.*field, other.accuracy.*field);
    }
  }
  keep_worst(by_step.polar_error, other.by_step.polar_error);
  keep_worst(by_step.method_error, other.by_step.method_error);
  slack = {std::fmax(slack.rms, other.slack.rms), std::fmax(slack.largest, other.slack.largest)};
  device_share = std::fmin(device_share, other.device_share);
  verified_matrices += other.verified_matrices;
  judged = judged || other.judged;
}

}  // namespace muonbench
