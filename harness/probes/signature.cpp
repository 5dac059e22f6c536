#include "harness/probes/signature.hpp"

#include <cctype>

#include "harness/subjects/requests.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// The parameters of a Python function through which each setting arrives.
constexpr auto parameters_of =
    std::to_array<Named<std::string_view>>({{"dtype", "dtype precision"},
                                            {"state-dtype", "state_precision"},
                                            {"param-dtype", "param_dtype"},
                                            {"coeffs", "coefficients"},
                                            {"steps", "steps coefficients"},
                                            {"eps", "eps"},
                                            {"norm-factor", "norm_factor"},
                                            {"lr", "lr"},
                                            {"weight-decay", "weight_decay"},
                                            {"betas", "betas"},
                                            {"adam-eps", "eps"},
                                            {"momentum", "momentum"},
                                            {"variance-beta", "variance_beta"},
                                            {"variance-eps", "variance_eps"},
                                            {"nesterov", "nesterov"}});

// MyNorMuon has the words my, nor and muon, and fused_adamw8 has fused, adamw and 8.
std::vector<std::string> words_of(std::string_view name) {
  const auto is = [&](int (*kind)(int), std::size_t at) {
    return at < name.size() && kind(static_cast<unsigned char>(name[at])) != 0;
  };
  std::vector<std::string> words;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (!is(std::isalnum, i)) continue;
    const bool starts_word =
        i == 0 || !is(std::isalnum, i - 1) || is(std::isdigit, i) != is(std::isdigit, i - 1) ||
        (is(std::isupper, i) && (is(std::islower, i - 1) || is(std::islower, i + 1) ||
                                 name.substr(0, i).ends_with("AdamW")));
    (starts_word ? words.emplace_back() : words.back()) += lower_case(name.substr(i, 1));
  }
  return words;
}

// The first, and there the longest, run of whole words that spells an optimizer. A letter beside it
// makes another name, as in NAdam and AdamP.
std::optional<Signature::Mention> optimizer_in(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  const auto is_letter = [&](std::size_t at) {
    return at < words.size() && words[at].size() == 1 && words[at][0] > '9' &&
           name.find('_') == std::string_view::npos;
  };
  std::optional<Signature::Mention> found;
  for (std::size_t first = 0; first < words.size(); ++first) {
    for (std::size_t end = words.size(); end > first; --end) {
      const std::string spelt = join({&words[first], &words[end - 1] + 1}, "");
      if (!is_among(names_in(optimizers()), spelt)) continue;
      if (is_letter(first - 1) || is_letter(end)) break;
      // A class such as AdamWithMuon is a Muon with its fallback.
      if (!found || (job_named(spelt).is_matrix_optimizer() &&
                     !job_named(found->kernel).is_matrix_optimizer()))
        found = {spelt, first == 0 && end == words.size(), first == 0};
      break;
    }
  }
  return found;
}

}  // namespace

Signature::Signature(Worker& worker, const std::string& name) : names_{name} {
  const nlohmann::json answer =
      worker.ask({{{"do", "signature"}, {"settings", python_setting_names()}}}).fields;
  worker.suspend();
  library_ = answer.at("library");
  is_class_ = answer.contains("optimizer_names");
  if (is_class_) {
    answer.at("optimizer_names").get_to(names_);
    return;
  }
  answer.at("names").get_to(parameters_);
  answer.at("fixed").get_to(fixed_);
  takes_any_setting_ = answer.at("any_setting");
  if (!answer.at("arrays").is_null()) arrays_ = answer.at("arrays").get<int>();
}

bool Signature::is_several_kernels() const {
  return !is_class_ && !is_newton_schulz() && (!arrays_ || has_parameter("kernel"));
}

bool Signature::accepts(std::string_view option) const {
  if (option == "filter") return false;  // a function gets it flattened
  const auto* row = find_row(parameters_of, option);
  if (row == nullptr) return true;
  const std::vector<std::string_view> names = split(row->value, ' ');
  const auto has_one = [&](const auto& set) {
    return std::ranges::any_of(names, [&](std::string_view name) { return set.contains(name); });
  };
  return !has_one(fixed_) && (takes_any_setting_ || has_one(parameters_));
}

std::optional<Signature::Mention> Signature::named_optimizer() const {
  for (const std::string& name : names_) {
    const std::optional<Mention> found = optimizer_in(name);
    if (found) return &name == &names_.front() ? *found : Mention{found->kernel};
  }
  return std::nullopt;
}

void Signature::require_ranks(const std::string& name) const {
  if (is_class_ && library_ == "torch") return;
  throw InputError(
      "--ranks and torchrun need an --impl that is a torch.optim.Optimizer class, and {} is {}",
      in_quotes(name),
      is_class_     ? "an optax factory"
      : is_python() ? "a function"
                    : "not a class of yours; `run --parallel` splits muonbench's own kernels");
}

std::vector<std::string> Signature::kernels() const {
  if (is_newton_schulz()) return {std::string(newton_schulz_name)};
  if (!is_several_kernels()) {
    const std::optional<Mention> named = named_optimizer();
    return named ? std::vector{named->kernel} : std::vector<std::string>{};
  }
  std::vector<std::string> all = names_in(optimizers());
  if (!arrays_) all.emplace(all.begin(), newton_schulz_name);
  return all;
}

}  // namespace muonbench
