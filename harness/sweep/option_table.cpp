#include <limits>

#include "harness/sweep/option_bindings.hpp"
#include "harness/sweep/option_scopes.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

using Path = std::filesystem::path;
using Text = std::string_view;
constexpr double large = 1e30;
constexpr int longest_run = 1'000'000'000;

double at_least_zero(Text text) { return number_between(text, 0, large); }
double share(Text text) { return number_between(text, 0, 1); }
double seconds(Text text) { return number_between(text, 0, 1e6); }
double positive(Text text) { return number_between(text, 1e-30, large); }

double decay_rate(Text text) {
  const double rate = number_between(text, 0, 1);
  if (static_cast<float>(rate) == 1)
    throw InputError("expected a number below 1 in fp32, found {}", in_quotes(text));
  return rate;
}

void add_dtype(Sweep& sweep, Text text) {
  sweep.dtypes.push_back(row_named(precision_names, "dtype", text).value);
  if (folded(text) == "medium") {
    sweep.notes.emplace_back(
        "'medium' is tf32, as in PyTorch; NVIDIA's and MindSpeed's Newton-Schulz also cast to bf16 "
        "there, which --dtype bf16 matches");
  }
}

void add_steps(Sweep& sweep, Text text) {
  for (const int steps : parse_steps(text)) {
    if (!is_among(sweep.steps, steps)) sweep.steps.push_back(steps);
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

void add_model(Sweep& sweep, Text text, const Path& base) {
  if (text == "none") return;
  const Model& model = sweep.models.emplace_back(load_model(std::string(text), base));
  append(sweep.files, model.files);
  if (!model.note.empty()) sweep.notes.push_back(model.note);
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

void set_betas(Sweep& sweep, Text text, const Path& /*base*/, const OptionScope& scope) {
  std::string bare(text);
  std::erase_if(bare, [](char c) { return Text("()[]").find(c) != Text::npos; });
  const std::vector<double> betas = mapped(split_list(bare), decay_rate);
  if (betas.size() > 2) throw InputError("expected B1 or B1,B2, found {}", in_quotes(text));
  for (Job& job : sweep.jobs) {
    if (!scope.takes(job)) continue;
    auto& [optimizer, h] = job.elementwise();
    h.beta1 = betas.front();
    h.beta2 =
        betas.size() == 2 || optimizer->one_beta_is_both ? betas.back() : optimizer->defaults.beta2;
  }
}

void read_betas(const Case& c, const std::string& /*key*/, SettingValues& values) {
  const Hyperparameters& h = c.job.elementwise().hyperparameters;
  values.insert({{"beta1", h.beta1}, {"beta2", h.beta2}});
}

// It is the fallback's too, unless --fallback-weight-decay follows.
void set_weight_decay(Sweep& sweep, Text text, const Path& /*base*/, const OptionScope& scope) {
  const double decay = at_least_zero(text);
  for (Job& job : sweep.jobs) {
    if (!scope.takes(job)) continue;
    job.hyperparameters.weight_decay = job.elementwise().hyperparameters.weight_decay = decay;
  }
}

Syntax<Storage> stored_type() {
  return {[](Text v) { return storage_of(row_named(precision_names, "dtype", v).value); },
          one_of(storage_names, "").show};
}

Syntax<OptimizerChoice> elementwise_optimizer() {
  const auto parse = [](Text text) -> OptimizerChoice {
    const Job job = job_named(text);
    if (job.orthogonalises())
      throw InputError("the fallback must be an element-wise optimizer, such as adamw");
    return {job.optimizer};
  };
  return {parse, [](const OptimizerChoice& c) { return std::string(c.optimizer->name); }};
}

// A trajectory file has its own length, which is no part of an id.
void read_iterations(const Case& c, const std::string& key, SettingValues& values) {
  const int usual =
      c.input->model ? Settings::default_model_iterations : Settings::default_iterations;
  if (c.input->grads == nullptr)
    values[key] = static_cast<double>(c.settings->iterations.value_or(usual));
}

OptionBinding patterns(Field<Settings, std::vector<std::string>> field,
                       bool (*in_id)(const Case&)) {
  return {[=](Sweep& sweep, Text text, const Path&, const OptionScope&) {
            append(field.in(sweep.settings), split_list(text));
          },
          [=](const Case& c, const std::string& key, SettingValues& values) {
            if (in_id(c)) values[key] = short_hash(join(field.of(*c.settings), ","));
          }};
}

void add_impl_argument(Sweep& sweep, Text text) {
  for (Implementation& one : sweep.implementations) one.add_argument(text);
}

std::vector<Index> parse_window(Text text) {
  try {
    return parse_shape(text);
  } catch (const InputError&) {
    throw InputError(
        "expected a convolution's window, such as 3x3, found {}; --cases selects cases by pattern",
        in_quotes(text));
  }
}

void read_filter(const Case& c, const std::string& key, SettingValues& values) {
  if (!c.settings->filter_window.empty()) values[key] = dims_text(c.settings->filter_window);
}

bool never(const Case& /*c*/) { return false; }
std::string listed(const auto& table) { return join(names_in(table), ", "); }

// clang-format off
#define APPLY(statement) [](Sweep& s, Text v, [[maybe_unused]] const Path& base, const OptionScope&) { statement; }
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a path of names
#define JOB(member) field_of<Job>([](auto& job) -> auto& { return job.member; })
#define SETTING(member) field_of<Settings>([](auto& settings) -> auto& { return settings.member; })
// NOLINTEND(bugprone-macro-parentheses)

constexpr unsigned to_commands = to_verify | to_train;
constexpr unsigned everywhere = to_commands | to_impl;
constexpr unsigned ours_only = to_commands | not_with_impl;

std::vector<SweepOption> make_table() { return {
  {"kernel", "NAME", "ns, " + listed(optimizers()), scopes::all, to_verify,
   {APPLY(s.jobs.push_back(job_named(v)))}, "ns"},
  {"impl", "NAME", "builtin, pytorch, FILE.py:NAME, module:NAME or LIBRARY.so", scopes::all, run_only,
   {APPLY(s.implementations.push_back(Implementation::parse(v, base)))}, "builtin"},
  {"device", "NAME", "auto, cpu, cuda, cuda:N, or any device of PyTorch or JAX, such as torch:xpu or jax:tpu", scopes::all, run_only,
   {APPLY(s.devices.push_back(DeviceChoice::parse(v)))}, "auto"},
  {"shape", "SHAPE", "ROWSxCOLS, BATCHxROWSxCOLS, or N: a square or a length", scopes::generated, run_only,
   {APPLY(s.shapes.push_back(parse_shape(v)))}, "1024x1024"},
  {"dtype", "DTYPE", "fp32, tf32, bf16, fp16", scopes::all, to_commands, {APPLY(add_dtype(s, v))}, "fp32"},
  {"coeffs", "SET", "coefficients: a set's name, a file, or '[(a, b, c), ...]'", scopes::newton_schulz, to_commands,
   {APPLY(s.coefficient_sets.push_back(std::make_shared<const CoefficientSet>(parse_coefficient_set(v, base))))}, "quintic"},
  {"steps", "N", "Newton-Schulz steps, or a range such as 3:8", scopes::newton_schulz, to_commands, {APPLY(add_steps(s, v))}, "5"},
  {"variant", "NAME", "form of Newton-Schulz: " + listed(variant_names), scopes::with_variants, to_commands,
   {APPLY(s.variants.push_back(row_named(variant_names, "variant", v).value))}, "auto"},
  {"products", "NAME", "how symmetric products run: " + listed(products_names), scopes::our_products, run_only,
   {APPLY(s.products.push_back(row_named(products_names, "kind of products", v).value))}, "auto"},
  {"normalize", "NAME", "input normalisation: " + listed(all_norms), scopes::newton_schulz, to_commands,
   {APPLY(s.norms.push_back(row_named(all_norms, "normalisation", v).value))}, "frobenius"},
  {"input", "SOURCE", "a generator, or a .npy or .safetensors file", scopes::all, run_only,
   {APPLY(add_input(s, v, base))}, "gaussian"},
  {"model", "NAME", "a model's name, config.json, or safetensors file or index", scopes::all, run_only,
   {APPLY(add_model(s, v, base))}, "none"},
  {"recipe", "NAME", "a known trainer's settings: a name or a TOML file", scopes::all, to_commands,
   {APPLY((void)s; (void)v)}, "none"},
  {"parallel", "MODE", "how to split the work over MPI ranks: " + listed(parallel_names), scopes::all, run_only,
   {APPLY(s.parallel_modes.push_back(row_named(parallel_names, "mode", v).value))}, "none"},
  {"partition-dim", "N", "the ranks split the rows (0) or the columns (1)", scopes::parallel, run_only,
   {APPLY(s.partition_dims.push_back(whole(0, 1).parse(v)))}, "0"},

  {"tensors", "GLOB", "use only the input file's tensors whose names match", scopes::all, to_verify, patterns(SETTING(tensor_patterns), never)},
  {"layout", "NAME", "how an N-D tensor is reshaped into matrices: auto, batch, conv or square (auto)", scopes::all, to_commands,
   bound(SETTING(routing.layout), one_of(layout_names, "layout"), scopes::has_fallback)},
  {"seed", "N", "random seed for generated inputs (0)", scopes::seeded, run_only,
   bound(SETTING(seed), whole(0, std::numeric_limits<Index>::max()))},
  {"input-scale", "X", "multiply generated inputs by this (1)", scopes::generated, run_only,
   bound(SETTING(input_scale), number(positive))},
  {"eps", "X", "epsilon of the input normalisation (1e-7)", scopes::normalised, everywhere,
   bound(JOB(newton_schulz.normalisation.eps), number(at_least_zero))},
  {"eps-mode", "NAME", "clamp the norm to eps, or add eps to it (clamp)", scopes::divided_by_norm, everywhere,
   bound(JOB(newton_schulz.normalisation.eps_mode), one_of(eps_mode_names, "mode"))},
  {"norm-factor", "X", "divide the input by its norm times this (1)", scopes::divided_by_norm, everywhere,
   bound(JOB(newton_schulz.normalisation.factor), number(positive))},
  {"extend", "RULE", "how to run more or fewer steps than a set has rows: cycle, repeat_last or tail (the set's own rule)", scopes::newton_schulz, to_commands,
   bound(JOB(newton_schulz.extend), one_of(extend_names, "rule"))},
  {"transpose", "WHEN", "transpose before iterating: auto (if tall), yes or no (auto)", scopes::newton_schulz, to_commands,
   bound(JOB(newton_schulz.transpose), one_of(transpose_names, "choice"))},
  {"restarts", "STEPS", "steps before which the gram variant recomputes XX^T, such as 3, 3+5 or none (every second step)", scopes::gram, everywhere,
   bound(JOB(newton_schulz.restarts), Syntax<Restarts>{parse_restarts, restarts_text})},
  {"gram-on-squares", "", "use the gram variant on square matrices too, where it saves nothing (on)", scopes::gram, to_commands,
   bound(JOB(newton_schulz.gram_on_squares), yes_or_no())},
  {"split", "BLOCKS", "orthogonalise blocks of rows separately: a count (4), heights (2048+512+512), interleaved:512+128+128, or for a --model qkv, heads or swiglu", scopes::splittable, to_commands,
   bound(SETTING(routing.split), Syntax<SplitChoice>{SplitChoice::parse, &SplitChoice::text})},
  {"weights", "LAYOUT", "matrices are stored out_in, as in PyTorch, or in_out, as in JAX (out_in)", scopes::stored_weights, to_verify,
   bound(SETTING(routing.weights), one_of(weights_names, "layout"))},
  {"iterations", "N", "optimizer steps to verify (5; 2 for a model; all in a trajectory file)", scopes::optimizers, run_only,
   {APPLY(s.settings.iterations = whole(1, Settings::most_iterations).parse(v)), read_iterations}},
  {"fallback", "NAME", "optimizer for the tensors that Muon does not update (adamw)", scopes::with_fallback, to_train,
   bound(JOB(fallback), elementwise_optimizer())},
  {"lr", "X", "learning rate", scopes::optimizers, to_verify | to_impl,
   bound(JOB(hyperparameters.lr), number(at_least_zero))},
  {"betas", "B1[,B2]", "betas for Adam, AdamW and Lion", scopes::with_betas, to_commands, {set_betas, read_betas}},
  {"weight-decay", "X", "weight decay", scopes::optimizers, everywhere,
   {set_weight_decay, bound(JOB(hyperparameters.weight_decay), number(at_least_zero)).read}},
  {"adam-eps", "X", "epsilon of Adam and AdamW (1e-8)", scopes::with_adam_eps, to_commands,
   bound(JOB(elementwise().hyperparameters.eps), number(positive))},
  {"momentum", "X", "momentum for SGD and Muon", scopes::with_momentum, everywhere,
   bound(JOB(hyperparameters.momentum), number(decay_rate))},
  {"nesterov", "", "use Nesterov momentum (on for Muon, off for SGD)", scopes::with_momentum, everywhere,
   bound(JOB(hyperparameters.nesterov), yes_or_no())},
  {"momentum-form", "NAME", "the momentum buffer is a moving average (Muon) or a sum (SGD)", scopes::with_momentum, everywhere,
   bound(JOB(hyperparameters.momentum_form), one_of(momentum_form_names, "form"))},
  {"nesterov-form", "NAME", "how Muon mixes the momentum and the gradient: " + listed(nesterov_form_names) + " (usual)", scopes::with_nesterov, everywhere,
   bound(JOB(hyperparameters.nesterov_form), one_of(nesterov_form_names, "form"))},
  {"decay", "NAME", "kind of weight decay: decoupled (Muon), coupled (SGD), cautious or independent", scopes::with_momentum, everywhere,
   bound(JOB(hyperparameters.decay), one_of(decay_names, "decay"))},
  {"scale", "RULE", "how Muon scales its update: " + listed(scale_names), scopes::matrix_optimizers, to_commands,
   bound(JOB(scale), one_of(scale_names, "scale rule"))},
  {"scale-factor", "X", "multiply the factor that --scale gives by this (1)", scopes::matrix_optimizers, to_commands,
   bound(JOB(hyperparameters.scale), number(positive))},
  {"scale-decay", "", "multiply the weight decay by the update's scale too, as nanochat does (off)", scopes::matrix_optimizers, everywhere,
   bound(JOB(hyperparameters.scale_decay), yes_or_no())},
  {"scale-rows", "", "give all rows the same norm before Newton-Schulz (off)", scopes::matrix_optimizers, everywhere,
   bound(JOB(hyperparameters.scale_rows), yes_or_no())},
  {"renormalize", "", "give the result of Newton-Schulz the norm of an orthogonal matrix (off)", scopes::matrix_optimizers, everywhere,
   bound(JOB(hyperparameters.renormalize), yes_or_no())},
  {"lanes", "NAME", "what NorMuon keeps a variance for: rows, or auto for the rows of a tall matrix and the columns of a wide one (rows)", scopes::with_lanes, everywhere,
   bound(JOB(hyperparameters.lanes), one_of(lanes_names, "choice"))},
  {"variance-beta", "X", "decay rate of NorMuon's and AdaMuon's variance (0.95)", scopes::with_variance, everywhere,
   bound(JOB(hyperparameters.beta2), number(decay_rate))},
  {"variance-eps", "X", "epsilon of NorMuon's and AdaMuon's variance (1e-8)", scopes::with_variance, everywhere,
   bound(JOB(hyperparameters.eps), number(positive))},
  {"variance-eps-mode", "NAME", "NorMuon's divisor: add for sqrt(v) + eps, or clamp for sqrt(max(v, eps)) (add)", scopes::with_lanes, everywhere,
   bound(JOB(hyperparameters.eps_mode), one_of(eps_mode_names, "mode"))},
  {"param-dtype", "DTYPE", "type of Muon's parameters and gradients: fp32, bf16 or fp16 (fp32)", scopes::matrix_optimizers, everywhere,
   bound(JOB(parameter_type), stored_type())},
  {"state-dtype", "DTYPE", "optimizer state type: fp32, bf16 or fp16 (fp32)", scopes::optimizers, to_commands,
   bound(JOB(state_type), stored_type())},
  {"accumulate", "N", "gradient accumulation: micro-batches per step (1)", scopes::optimizers, ours_only,
   bound(JOB(gradients.accumulate), abbreviated(1, max_steps))},
  {"clip-norm", "X", "clip the global gradient norm to this; 0 is off (0)", scopes::optimizers, ours_only,
   bound(JOB(gradients.clip_norm), number(at_least_zero))},
  {"warmup-steps", "N", "learning-rate warm-up steps (0)", scopes::optimizers, ours_only,
   bound(JOB(warmup_steps), abbreviated(0, longest_run))},
  {"cosine-to", "X", "after warm-up, decay the learning rate on a cosine to this fraction of --lr", scopes::optimizers, ours_only,
   bound(JOB(cosine_to), number(share))},
  {"total-steps", "N", "step at which the cosine decay ends (the last step)", scopes::optimizers, ours_only,
   bound(JOB(total_steps), whole(1, longest_run))},
  {"fallback-lr", "X", "the fallback optimizer's learning rate", scopes::with_fallback, run_only,
   bound(JOB(fallback.hyperparameters.lr), number(at_least_zero))},
  {"fallback-weight-decay", "X", "the fallback optimizer's weight decay (--weight-decay)", scopes::with_fallback, to_train,
   bound(JOB(fallback.hyperparameters.weight_decay), number(at_least_zero))},
  {"fallback-momentum", "X", "the fallback optimizer's momentum, with --fallback sgd", scopes::fallback_with_momentum, to_train,
   bound(JOB(fallback.hyperparameters.momentum), number(decay_rate))},
  {"muon-params", "GLOB", "use Muon only for the model's matrices whose names match", scopes::newton_schulz, run_only,
   patterns(SETTING(routing.muon_patterns), scopes::has_fallback)},
  {"fallback-params", "GLOB", "use the fallback optimizer for tensors whose names match, as well as embeddings and heads", scopes::newton_schulz, run_only,
   patterns(SETTING(routing.fallback_patterns), scopes::has_fallback)},
  {"min-side", "N", "use the fallback optimizer for matrices with a side shorter than this (2)", scopes::newton_schulz, to_commands,
   bound(SETTING(routing.min_side), whole(1, longest_run), scopes::has_fallback)},
  {"memory-budget", "SIZE", "the most device memory that a case may take (all that is free)", scopes::all, run_only,
   bound(SETTING(memory_budget), number(byte_count))},
  {"reference", "PLACE", "where the fp64 reference is computed: " + listed(reference_names) + " (auto)", scopes::newton_schulz, to_verify,
   {APPLY(s.settings.reference = row_named(reference_names, "place", v).value)}},
  {"response", "", "also test for systematic errors that are smaller than 16-bit rounding noise", scopes::all, to_verify,
   bound(SETTING(tests_response), yes_or_no())},
  {"calls", "N", "call an --impl N times per case, and verify the last result (1)", scopes::external, run_only,
   bound(SETTING(calls), abbreviated(1, max_steps))},
  {"allow-overwrite", "", "do not fail an --impl that overwrites its input", scopes::external, run_only,
   bound(SETTING(allows_overwrite), yes_or_no(), never)},
  {"impl-arg", "NAME=VALUE", "an argument for the Python class, factory or function of --impl; may be repeated", scopes::users_python, run_only,
   {APPLY(add_impl_argument(s, v))}},
  {"eager", "", "run a Python --impl without torch.compile, or most of XLA's optimisations (on when check is given an optimizer class)", scopes::users_python, run_only,
   bound(SETTING(is_eager), yes_or_no())},
  {"guard", "", "put the arrays of a NumPy or PyTorch --impl between guards while it is verified, so that a store past either end fails", scopes::users_python, run_only,
   bound(SETTING(is_guarded), yes_or_no())},
  {"filter", "HxW", "give a Python Muon its matrix as a convolution's filter: 64x9 with 3x3 is 64x1x3x3", scopes::muon_in_python, run_only,
   {APPLY(s.settings.filter_window = parse_window(v)), read_filter}},
  {"max-orthogonality-error", "X", "fail a case whose orthogonality error is larger", scopes::with_polar_error, to_verify,
   {APPLY(s.settings.limits.orthogonality_error = at_least_zero(v))}},
  {"max-polar-error", "X", "fail a case whose polar error is larger", scopes::with_polar_error, to_verify,
   {APPLY(s.settings.limits.polar_error = at_least_zero(v))}},
  {"max-error-ratio", "X", "fail a case whose error is more than X times the predicted rounding error (10 for Newton-Schulz, 4 for Muon, 1 for the rest)", scopes::all, to_verify,
   {APPLY(s.settings.limits.error_ratio = at_least_zero(v))}},
  {"min-time", "SECONDS", "time each case for at least this long (0.1)", scopes::all, run_only,
   {APPLY(s.settings.timing.min_seconds = seconds(v))}},
  {"max-time", "SECONDS", "stop timing a noisy case after this long (5)", scopes::all, run_only,
   {APPLY(s.settings.timing.max_seconds = seconds(v))}},
  {"cache", "MODE", "cold flushes the cache before each sample; warm does not (cold)", scopes::all, run_only,
   bound(SETTING(timing.cache), one_of(cache_names, "mode"))},
}; }
// clang-format on

}  // namespace

std::span<const SweepOption> sweep_options() {
  static const std::vector<SweepOption> table = make_table();
  return table;
}

}  // namespace muonbench
