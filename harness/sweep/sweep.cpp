#include "harness/sweep/sweep.hpp"

#include <limits>

#include "harness/support/errors.hpp"
#include "harness/support/text.hpp"

namespace muonbench {
namespace {

using Path = std::filesystem::path;
using Text = std::string_view;
constexpr double large = 1e30;
constexpr int longest_run = 1'000'000'000;

double at_least_zero(Text text) { return number_between(text, 0, large); }
double positive(Text text) { return number_between(text, 1e-30, large); }

double decay_rate(Text text) {
  const double rate = number_between(text, 0, 1);
  if (static_cast<float>(rate) == 1)
    throw InputError("expected a number below 1 in fp32, found {}", in_quotes(text));
  return rate;
}

void add_dtype(Sweep& sweep, Text text, const Path& /*base*/) {
  sweep.dtypes.push_back(row_named(precision_names, "dtype", text).value);
  if (folded(text) == "medium") {
    sweep.notes.emplace_back(
        "'medium' is tf32, as in PyTorch; NVIDIA's and MindSpeed's Newton-Schulz also cast to bf16 "
        "there, which --dtype bf16 matches");
  }
}

void add_steps(Sweep& sweep, Text text, const Path& /*base*/) {
  for (const int steps : parse_steps(text)) {
    if (std::ranges::count(sweep.steps, steps) == 0) sweep.steps.push_back(steps);
  }
}

void add_input(Sweep& sweep, Text text, const Path& base) {
  if (const auto distribution = Distribution::parse(text)) {
    sweep.inputs.emplace_back(*distribution);
  } else if (is_file(base / text) || text.find_first_of("./") != Text::npos) {
    sweep.inputs.emplace_back(std::make_shared<const TensorFile>(base / text));
  } else {
    reject_name("input", text, names_in(generators()));
  }
}

void set_betas(Sweep& sweep, Text text, const Path& /*base*/) {
  std::string bare(text);
  std::erase_if(bare, [](char c) { return Text("()[]").find(c) != Text::npos; });
  sweep.settings.betas.clear();
  for (const std::string& item : split_list(bare)) sweep.settings.betas.push_back(decay_rate(item));
  if (sweep.settings.betas.size() > 2)
    throw InputError("expected B1 or B1,B2, found {}", in_quotes(text));
}

void add_model(Sweep& sweep, Text text, const Path& base) {
  if (text == "none") return;
  const Model& model = sweep.models.emplace_back(load_model(std::string(text), base));
  sweep.files.insert(sweep.files.end(), model.files.begin(), model.files.end());
  if (model.left_out > 0) {
    sweep.notes.push_back(
        fmt::format("{}: left out {} tensors that are masks, statistics, integers or empty",
                    model.name, model.left_out));
  }
}

void add_patterns(std::vector<std::string>& patterns, Text text) {
  std::ranges::move(split_list(text), std::back_inserter(patterns));
}

void set_fallback(Sweep& sweep, Text text, const Path& /*base*/) {
  sweep.settings.fallback = &kernel_named(text);
  if (sweep.settings.fallback->orthogonalises())
    throw InputError("the fallback must be an element-wise optimizer, such as adamw");
}

int whole(Text text, int lowest, int highest) {
  return static_cast<int>(integer_between(text, lowest, highest));
}

double byte_count(Text text) {
  constexpr auto units = std::to_array<Named<double>>({{"", 1},
                                                       {"B", 1},
                                                       {"kB", 1e3},
                                                       {"MB", 1e6},
                                                       {"GB", 1e9},
                                                       {"KiB", 0x1p10},
                                                       {"MiB", 0x1p20},
                                                       {"GiB", 0x1p30},
                                                       {"K", 0x1p10},
                                                       {"M", 0x1p20},
                                                       {"G", 0x1p30}});
  const auto end = text.find_last_of("0123456789.") + 1;
  const auto number = to_number(text.substr(0, end));
  const auto* unit = find_row(units, trim(text.substr(end)));
  if (!number || *number <= 0 || unit == nullptr)
    throw InputError("expected a size such as 500MB or 8GiB, found {}", in_quotes(text));
  return *number * unit->value;
}

// clang-format off
#define APPLY(statement) [](Sweep& s, Text v, [[maybe_unused]] const Path& base) { statement; }

constexpr auto options = std::to_array<SweepOption>({
  {"kernel", "NAME", "newton_schulz (ns), lion, adamw, sgd, muon", "newton_schulz",
   APPLY(s.kernels.push_back(&kernel_named(v)))},
  {"impl", "NAME", "builtin, a PyTorch peer, FILE.py:FUNCTION or LIBRARY.so", "builtin",
   APPLY(s.implementations.push_back(Implementation::parse(v, base)))},
  {"device", "NAME", "auto, cpu, cuda or cuda:N", "auto",
   APPLY(s.devices.push_back(DeviceChoice::parse(v)))},
  {"shape", "SHAPE", "ROWSxCOLS, BATCHxROWSxCOLS, or a square's side or a length", "1024x1024",
   APPLY(s.shapes.push_back(parse_shape(v)))},
  {"dtype", "NAME", "fp32, tf32, bf16, fp16", "fp32", add_dtype},
  {"coeffs", "SET", "a set's name, a file, or '[(a, b, c), ...]'", "quintic",
   APPLY(s.coefficient_sets.push_back(
       std::make_shared<const CoefficientSet>(parse_coefficient_set(v, base))))},
  {"steps", "N", "Newton-Schulz steps, or a range such as 3:8", "5", add_steps},
  {"variant", "NAME", "auto, standard, symmetric, gram", "auto",
   APPLY(s.variants.push_back(row_named(variant_names, "variant", v).value))},
  {"products", "NAME", "how symmetric products run: auto, library, full, tiles, triangle", "auto",
   APPLY(s.products.push_back(row_named(products_names, "kind of products", v).value))},
  {"normalize", "NAME", "frobenius, schatten4, aol, none", "frobenius",
   APPLY(s.norms.push_back(row_named(norm_names, "normalisation", v).value))},
  {"input", "SOURCE", "a generator, or a .npy or .safetensors file", "gaussian", add_input},
  {"model", "NAME", "a model's name, config.json, or safetensors file or index", "none", add_model},
  {"recipe", "NAME", "a trainer's optimizer settings, built in or a file", "none", APPLY((void)s; (void)v)},
  {"parallel", "MODE", "over MPI's ranks: none, duplicated, distributed, sharded", "none",
   APPLY(s.parallel_modes.push_back(row_named(parallel_names, "mode", v).value))},
  {"partition-dim", "N", "the ranks split the rows (0) or the columns (1)", "0",
   APPLY(s.partition_dims.push_back(whole(v, 0, 1)))},

  {"tensors", "GLOB", "only these tensors of a file", "",
   APPLY(add_patterns(s.settings.tensor_patterns, v))},
  {"layout", "NAME", "auto, batch, conv or square: how a tensor becomes matrices", "",
   APPLY(s.settings.layout = row_named(layout_names, "layout", v).value)},
  {"seed", "N", "of generated inputs (0)", "",
   APPLY(s.settings.seed = integer_between(v, 0, std::numeric_limits<std::int64_t>::max()))},
  {"input-scale", "X", "multiplies generated inputs (1)", "",
   APPLY(s.settings.input_scale = positive(v))},
  {"eps", "X", "the floor under the norm (1e-7)", "",
   APPLY(s.settings.normalisation.eps = at_least_zero(v))},
  {"eps-mode", "NAME", "clamp the norm to eps, or add eps to it (clamp)", "",
   APPLY(s.settings.normalisation.eps_mode = row_named(eps_mode_names, "mode", v).value)},
  {"norm-factor", "X", "multiplies the norm (1)", "",
   APPLY(s.settings.normalisation.factor = positive(v))},
  {"extend", "RULE", "cycle, repeat_last or tail, instead of each set's own rule", "",
   APPLY(s.settings.extend = row_named(extend_names, "rule", v).value)},
  {"transpose", "WHEN", "auto (a tall matrix), yes or no", "",
   APPLY(s.settings.transpose = row_named(transpose_names, "choice", v).value)},
  {"iterations", "N", "optimizer steps that are checked (5; 2 of a model; all of a file's)", "",
   APPLY(s.settings.iterations = whole(v, 1, max_steps))},
  {"lr", "X", "learning rate", "", APPLY(s.settings.lr = at_least_zero(v))},
  {"betas", "B1[,B2]", "of AdamW and Lion", "", set_betas},
  {"weight-decay", "X", "weight decay", "", APPLY(s.settings.weight_decay = at_least_zero(v))},
  {"adam-eps", "X", "AdamW's epsilon (1e-8)", "", APPLY(s.settings.adam_eps = positive(v))},
  {"momentum", "X", "of SGD and Muon", "", APPLY(s.settings.momentum = decay_rate(v))},
  {"nesterov", "", "whether the momentum looks ahead (Muon's does, and SGD's does not)", "",
   APPLY(s.settings.nesterov = row_named(truth_names, "choice", v).value)},
  {"momentum-form", "NAME", "average (Muon) or sum (SGD)", "",
   APPLY(s.settings.momentum_form = row_named(momentum_form_names, "form", v).value)},
  {"decay", "NAME", "weight decay is decoupled (Muon), or coupled to the gradient (SGD)", "",
   APPLY(s.settings.decay = row_named(decay_names, "decay", v).value)},
  {"scale", "RULE", "Muon's: shape_scaling, spectral, unit_rms_norm, match_rms_adamw, none", "",
   APPLY(s.settings.scale = row_named(scale_names, "scale rule", v).value)},
  {"state-dtype", "NAME", "of the optimizer's state: fp32, bf16 or fp16 (fp32)", "",
   APPLY(s.settings.state_type = storage_of(row_named(precision_names, "dtype", v).value))},
  {"accumulate", "N", "micro-batches whose mean gradient makes a step (1)", "",
   APPLY(s.settings.gradients.accumulate = whole(v, 1, max_steps))},
  {"clip-norm", "X", "clip the gradients' global norm to this (0, which does not)", "",
   APPLY(s.settings.gradients.clip_norm = number_between(v, 0, large))},
  {"warmup-steps", "N", "over which the learning rate rises (0)", "",
   APPLY(s.settings.warmup_steps = whole(v, 0, longest_run))},
  {"cosine-to", "X", "then follow a cosine down to this share of the rate", "",
   APPLY(s.settings.cosine_to = number_between(v, 0, 1))},
  {"total-steps", "N", "where that cosine ends (the last step)", "",
   APPLY(s.settings.total_steps = whole(v, 1, longest_run))},
  {"fallback", "NAME", "the optimizer of a model's tensors that are not Muon's (adamw)", "", set_fallback},
  {"fallback-lr", "X", "its learning rate", "", APPLY(s.settings.fallback_lr = at_least_zero(v))},
  {"fallback-weight-decay", "X", "its weight decay (--weight-decay)", "",
   APPLY(s.settings.fallback_weight_decay = at_least_zero(v))},
  {"fallback-momentum", "X", "its momentum, if it is sgd", "",
   APPLY(s.settings.fallback_momentum = decay_rate(v))},
  {"muon-params", "GLOB", "only these of a model's matrices are Muon's", "",
   APPLY(add_patterns(s.settings.muon_patterns, v))},
  {"fallback-params", "GLOB", "these are the fallback's, besides embeddings and heads", "",
   APPLY(add_patterns(s.settings.fallback_patterns, v))},
  {"min-side", "N", "a matrix with a shorter side is the fallback's (2)", "",
   APPLY(s.settings.min_side = whole(v, 1, longest_run))},
  {"memory-budget", "SIZE", "the most device memory that a case may take (all that is free)", "",
   APPLY(s.settings.memory_budget = byte_count(v))},
  {"max-orthogonality-error", "X", "fail a case above this", "",
   APPLY(s.settings.limits.orthogonality_error = at_least_zero(v))},
  {"max-polar-error", "X", "fail a case above this", "",
   APPLY(s.settings.limits.polar_error = at_least_zero(v))},
  {"max-error-ratio", "X", "fail a case above this, instead of 10", "",
   APPLY(s.settings.limits.error_ratio = at_least_zero(v))},
  {"min-time", "SECONDS", "time each case for at least this long (0.1)", "",
   APPLY(s.settings.timing.min_seconds = number_between(v, 0, 1e6))},
  {"max-time", "SECONDS", "stop timing a noisy case after this long (5)", "",
   APPLY(s.settings.timing.max_seconds = number_between(v, 0, 1e6))},
  {"cache", "MODE", "cold flushes the cache before each sample; warm does not (cold)", "",
   APPLY(s.settings.timing.cache = row_named(cache_names, "mode", v).value)},
});
// clang-format on

bool names_file(const Given& given, const std::string& text) {
  return !text.empty() && is_file(given.base / text);
}

void apply(const SweepOption& option, const Given& given, Sweep& sweep) {
  for (const std::string& item : option.is_axis() ? items_of(given) : given.values) {
    option.apply(sweep, item, given.base);
    if (names_file(given, item)) sweep.files.push_back(given.base / item);
  }
}

// A model brings its own shapes, and its gradients are drawn.
void settle_models(const Request& request, Sweep& sweep) {
  if (sweep.models.empty()) {
    for (const char* name : {"muon-params", "fallback-params"}) {
      if (request.contains(name) && request.at(name).place.starts_with("--"))
        throw InputError("--{} needs a --model", name);
    }
    return;
  }
  if (!request.contains("shape")) sweep.shapes.clear();
  for (const InputChoice& input : sweep.inputs) {
    const auto* distribution = std::get_if<Distribution>(&input);
    if (distribution == nullptr || distribution->generator->draw == nullptr)
      throw InputError(
          "--model needs an --input of independent entries: gaussian, uniform or heavy_tail");
  }
}

}  // namespace

std::vector<std::string> items_of(const Given& given) {
  std::vector<std::string> items;
  for (const std::string& value : given.values) {
    // A file's name may hold a comma.
    std::ranges::move(names_file(given, value) ? std::vector{value} : split_list(value),
                      std::back_inserter(items));
  }
  return items;
}

double number_between(std::string_view text, double lowest, double highest) {
  const auto value = to_number(text);
  if (!value || *value < lowest || *value > highest) {
    throw InputError("expected a number from {} to {}, found {}", number_text(lowest),
                     number_text(highest), in_quotes(text));
  }
  return *value + 0.0;  // -0 is 0
}

std::int64_t integer_between(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  const auto value = to_integer(text);
  if (!value || *value < lowest || *value > highest) {
    throw InputError("expected a whole number from {} to {}, found {}", lowest, highest,
                     in_quotes(text));
  }
  return *value;
}

std::span<const SweepOption> sweep_options() { return options; }

Sweep parse_sweep(const Request& request) {
  Sweep sweep;
  for (const SweepOption& option : options) {
    if (const auto given = request.find(option.name); given != request.end()) {
      in_context(given->second.place, [&] { apply(option, given->second, sweep); });
    } else if (option.is_axis()) {
      option.apply(sweep, option.axis_default, {});
    }
  }
  settle_models(request, sweep);
  TimingSettings& timing = sweep.settings.timing;
  if (timing.at_least() > timing.at_most()) {
    // A flag overrides the other bound in a suite; two that stand side by side must agree.
    const bool min_is_flag = request.at("min-time").place.starts_with("--");
    if (min_is_flag == request.at("max-time").place.starts_with("--"))
      throw InputError("min-time is above max-time");
    (min_is_flag ? timing.max_seconds : timing.min_seconds).reset();
  }
  return sweep;
}

}  // namespace muonbench
