#include "cli/gate.hpp"
#include "cli/output.hpp"
#include "cli/sweep_flags.hpp"
#include "harness/report/context.hpp"
#include "harness/report/row/columns.hpp"
#include "harness/run/saved_results.hpp"
#include "harness/support/interrupt.hpp"
#include "harness/sweep/expand.hpp"
#include "harness/sweep/suite.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

std::string required(const Arguments& arguments, const std::string& flag) {
  const auto value = arguments.value(flag);
  if (!value) throw InputError("verify needs one --{} FILE", flag);
  return *value;
}

// A result that is stored in 16 bits cannot be more accurate than that.
Precision stored_dtype(const TensorEntry* result) {
  if (result != nullptr && result->type == FloatType::f16) return Precision::fp16;
  return result != nullptr && result->type == FloatType::bf16 ? Precision::bf16 : Precision::fp32;
}

// Each result is judged in its own type, whatever else is in its file.
std::vector<Case> cases_as_stored(Sweep& sweep, const TensorFile& outputs) {
  sweep.dtypes = {Precision::fp32, Precision::bf16, Precision::fp16};
  std::vector<Case> cases = filtered(expand({sweep}), [&](const Case& c) {
    return c.dtype == stored_dtype(paired_result(c, outputs));
  });
  for (const Precision dtype : {Precision::bf16, Precision::fp16}) {
    if (std::ranges::count(cases, dtype, &Case::dtype) > 0)
      sweep.notes.push_back(fmt::format("assuming --dtype {} for the output that is stored in it",
                                        name_of(precision_names, dtype)));
  }
  return cases;
}

void check_kind(const TensorFile& input, const Job& job, const Settings& settings) {
  const bool is_trajectory = input.find("grads") != nullptr && input.find("param") != nullptr;
  if (job.is_optimizer() && !is_trajectory) {
    throw InputError("{}: {} needs a trajectory: a .safetensors file with 'param' and 'grads'",
                     input.path().string(), job.name());
  }
  if (!job.is_optimizer() && is_trajectory && settings.tensor_patterns.empty()) {
    throw InputError("{} is a trajectory; name its optimizer with --kernel", input.path().string());
  }
}

Sweep sweep_of(const Arguments& arguments, const TensorFile& outputs) {
  Request request = request_from(arguments);
  request.erase("input");
  std::vector<Sweep> sweeps = parse_sweeps(request);
  if (sweeps.size() > 1) throw InputError("verify takes one --recipe, and with it one --kernel");
  Sweep sweep = std::move(sweeps.front());
  if (!arguments.has("variant") && !sweep.variants.front()) sweep.variants = {Variant::standard};
  const auto input = std::make_shared<const TensorFile>(required(arguments, "input"));
  for (const Job& job : sweep.jobs) check_kind(*input, job, sweep.settings);
  sweep.inputs = {input};
  sweep.devices = {{"cpu"}};
  sweep.implementations = {{Implementation::Kind::saved, outputs.path().filename().string()}};
  sweep.files.insert(sweep.files.end(), {input->path(), outputs.path()});
  return sweep;
}

void check_pairs(const std::vector<Case>& cases, const TensorFile& outputs) {
  const auto is_paired = [&](const Case& c) { return paired_result(c, outputs) != nullptr; };
  if (std::ranges::count_if(cases, is_paired) > 0) return;
  throw InputError(
      "{} has no tensor named like one of the input's, such as {}; use the same names, or pick one "
      "with --tensors",
      outputs.path().string(), in_quotes(cases.front().input->tensor().value_or("its only array")));
}

ExitCode verify(const Arguments& arguments) {
  required(arguments, "input");
  const TensorFile outputs(required(arguments, "output"));
  set_threads(arguments);
  Sweep sweep = sweep_of(arguments, outputs);
  const bool has_dtype = arguments.has("dtype") || arguments.has("recipe");
  const std::vector<Case> cases = has_dtype ? expand({sweep}) : cases_as_stored(sweep, outputs);
  refuse_unchecked_limits(cases);
  const std::vector<std::string> unused = unused_flags(request_from(arguments), cases);
  check_pairs(cases, outputs);
  require_finite_inputs(cases);
  Output output(arguments, sweep.files);
  std::ranges::for_each(sweep.notes, tell);
  std::ranges::for_each(unused, tell);

  Gate gate({.rules = {.allowed = allowed_by(arguments)}}, tell);
  output.begin(record_from<RunContext>(make_context(arguments.command_line, Devices())));
  try {
    std::unique_ptr<LoadedInput> loaded;
    for (const InputSource* source = nullptr; const Case& c : cases) {
      throw_if_interrupted();
      if (std::exchange(source, c.input.get()) != c.input.get())
        loaded = std::make_unique<LoadedInput>(*c.input);
      Result result = judge_saved(c, outputs, *loaded);
      if (!arguments.has("allow-useless")) judge_method(result.verdict);
      gate.screen(to_row(result), [&](const ReportRow& row) { output.add(row); });
    }
  } catch (...) {
    output.finish({.complete = false});
    throw;
  }
  Ending ending{.complete = true};
  gate.finish(ending);
  output.finish(ending);
  return output.exit_code(gate.outcome());
}

}  // namespace

Command verify_command() {
  const std::vector<Flag> own{
      {"input", "FILE", "the matrices, or a trajectory with 'param' and 'grads'"},
      {"output", "FILE", "your kernel's output for that input"},
      threads_flag(),
      allow_unverified_flag(),
      allow_useless_flag()};
  return {
      "verify",
      "Verify a saved result from another implementation against the fp64 reference",
      {"verify --input g.npy --output result.npy --coeffs simple --steps 5 --dtype bf16",
       "verify --kernel adamw --input trajectory.safetensors --output param.safetensors --lr 3e-4"},
      all_flags({own, sweep_flags(to_verify), output_flags()}),
      verify,
      "input output kernel dtype coeffs steps variant recipe tensors lr weight-decay json"};
}

}  // namespace muonbench::cli
