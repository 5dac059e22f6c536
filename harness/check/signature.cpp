#include "harness/check/signature.hpp"

#include "harness/subjects/python.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// The parameters of a Python function through which each setting arrives.
constexpr auto parameters_of =
    std::to_array<Named<std::string_view>>({{"dtype", "dtype precision"},
                                            {"state-dtype", "state_precision"},
                                            {"coeffs", "coefficients"},
                                            {"steps", "steps coefficients"},
                                            {"eps", "eps"},
                                            {"norm-factor", "norm_factor"},
                                            {"lr", "lr"},
                                            {"weight-decay", "weight_decay"},
                                            {"betas", "betas"},
                                            {"adam-eps", "eps"},
                                            {"momentum", "momentum"},
                                            {"nesterov", "nesterov"}});

}  // namespace

Signature::Signature(const Implementation& implementation, Worker& worker)
    : function_(implementation.function) {
  const nlohmann::json answer =
      worker.ask({{"do", "signature"}, {"settings", python_setting_names()}}).fields;
  for (const auto& name : answer.at("names")) parameters_.insert(name.get<std::string>());
  takes_any_setting_ = answer.at("any_setting");
  if (!answer.at("arrays").is_null()) arrays_ = answer.at("arrays").get<int>();
}

bool Signature::accepts(std::string_view option) const {
  const auto* row = find_row(parameters_of, option);
  return takes_any_setting_ || row == nullptr ||
         std::ranges::any_of(split(row->value, ' '),
                             [&](const auto& name) { return parameters_.contains(name); });
}

std::vector<std::string> Signature::kernels() const {
  if (arrays_ && *arrays_ < 3) return {std::string(newton_schulz_name)};
  std::vector<std::string> all = names_in(optimizers());
  if (!arrays_) all.emplace(all.begin(), newton_schulz_name);
  if (!arrays_ || parameters_.contains("kernel")) return all;
  std::erase_if(all, [&](const std::string& name) {
    return folded(function_).find(name) == std::string::npos;
  });
  if (all.size() != 1)
    throw InputError("say which optimizer {} is, with --kernel {}", in_quotes(function_),
                     join(names_in(optimizers()), ", "));
  return all;
}

}  // namespace muonbench
