#include <algorithm>

#include "cli/destinations.hpp"
#include "cli/sweep_flags.hpp"
#include "harness/export/exporter.hpp"
#include "harness/subjects/worker.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/atomic_file.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

ExportRequest request_of(const Arguments& arguments) {
  const auto checkpoint = arguments.value("CHECKPOINT");
  if (!checkpoint || !arguments.has("out"))
    throw InputError(
        "export needs a checkpoint and --out, as in 'export run.pt --out m.safetensors'");
  if (arguments.has("all") && arguments.has("model"))
    throw InputError("--model cannot be used with --all: it only names an optimizer's parameters");
  return {.checkpoint = *checkpoint,
          .model = arguments.value("model"),
          .all_matrices = arguments.has("all"),
          .interpreter = worker_options(arguments).interpreter};
}

ExitCode run_export(const Arguments& arguments) {
  const ExportRequest request = request_of(arguments);
  const std::string target = arguments.values.at("out").back();
  if (is_stdout(target)) throw InputError("--out needs a file name, since the output is binary");
  Destinations destinations(arguments, {"out"}, files_read_by(request));

  Exported exported;
  replace_file(target, [&](std::ostream& out) { exported = export_momentum(request, out); });
  std::ranges::for_each(exported.notes, tell);
  destinations.print(fmt::format(
      "Wrote {} to {}.\n", counted(exported.matrices, "matrix", "matrices"), printable(target)));
  return destinations.exit_code();
}

}  // namespace

Command export_command() {
  return {
      "export",
      "Extract the momentum matrices from a training checkpoint, for use with --input",
      {"export checkpoint.pt --out momentum.safetensors",
       "export optimizer.pt --model model.pt --out momentum.safetensors",
       "export gradients.pt --all --out gradients.safetensors"},
      {{"CHECKPOINT", "PATH", "a torch.save file, a distributed checkpoint's folder, or a .npz",
        "Options", true},
       {"out", "FILE", "the .safetensors file to write"},
       {"model", "FILE", "the model's state dict, if saved separately, to name the parameters"},
       {"all", "", "export the matrices outside the optimizer state, such as weights or gradients"},
       {"python", "PATH", "a Python interpreter that has NumPy (MUONBENCH_PYTHON, or python3)"}},
      run_export};
}

}  // namespace muonbench::cli
