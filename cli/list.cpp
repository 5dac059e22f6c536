#include <fmt/core.h>

#include "cli/command.hpp"
#include "harness/sweep/suite.hpp"

namespace muonbench::cli {
namespace {

void entry(std::string_view name, std::string_view text) {
  fmt::print("  {:<22} {}\n", name, text);
}

void list_kernels() {
  entry("newton_schulz (ns)", "orthogonalises a matrix, as inside Muon");
  for (const OptimizerDescriptor& row : optimizers()) entry(row.name, row.summary);
}

void list_implementations() {
  entry("builtin", "muonbench's own kernels");
  for (const Peer& peer : peers()) entry(peer.name, peer.summary);
  entry("FILE.py:NAME", "your function, torch.optim class or optax factory");
  entry("package.module:NAME", "the same, imported from a module");
  entry("LIBRARY.so", "your library, written against muonbench_kernel.h");
}

void list_dtypes() {
  entry("fp32", "with tensor cores off; PyTorch's 'highest'");
  entry("tf32",
        "stored as fp32, multiplied with 11 significant bits; PyTorch's 'high' and 'medium'");
  entry("bf16", "summed in fp32, and rounded once for each stored matrix");
  entry("fp16", "likewise");
}

void list_sets() {
  for (const CoefficientSet& set : coefficient_sets()) {
    const std::string rule =
        set.extend == Extend::never ? "only" : name_of(extend_names, set.extend);
    entry(set.name, fmt::format("{:>2} {:<5} {:<12} {}", set.rows.size(),
                                set.rows.size() == 1 ? "step" : "steps", rule, set.source) +
                        (set.alias.empty() ? "" : "; also called " + set.alias));
  }
}

void list_variants() {
  for (const auto& row : variant_names) entry(row.name, row.summary);
}

void list_norms() {
  for (const auto& row : all_norms) entry(row.name, row.summary);
}

void list_inputs() {
  for (const Generator& generator : generators()) {
    entry(std::string(generator.name) + (generator.example.empty() ? "" : ":N"), generator.summary);
  }
  entry("FILE", ".npy or .safetensors; each tensor is a case");
}

void list_models() {
  for (const std::string& name : built_in_names("models"))
    entry(name, load_model(name, {}).description);
  entry("FILE", "a config.json, a safetensors checkpoint or its index, or TOML like those above");
}

void list_described(std::string_view kind) {
  for (const std::string& name : built_in_names(kind)) {
    const DataFile file = read_data_file(kind, name);
    entry(name, parse_suite(file.text, file.path).description);
  }
}

ExitCode list(const Arguments& arguments) {
  constexpr auto topics =
      std::to_array<Named<void (*)()>>({{"kernel", list_kernels},
                                        {"impl", list_implementations},
                                        {"dtype", list_dtypes},
                                        {"coeffs", list_sets},
                                        {"variant", list_variants},
                                        {"normalize", list_norms},
                                        {"input", list_inputs},
                                        {"model", list_models},
                                        {"recipe", [] { list_described("recipes"); }},
                                        {"suite", [] { list_described("suites"); }}});
  std::span<const Named<void (*)()>> chosen = topics;
  if (const auto name = arguments.value("AXIS")) {
    const auto* singular = find_row(topics, name->substr(0, name->size() - 1));
    chosen = {
        singular != nullptr && name->ends_with('s') ? singular : &row_named(topics, "axis", *name),
        1};
  }
  for (const auto& topic : chosen) {
    fmt::print("{}--{}\n", &topic == chosen.data() ? "" : "\n", topic.name);
    topic.value();
  }
  return ExitCode::ok;
}

}  // namespace

Command list_command() {
  return {"list",
          "List the kernels, coefficient sets, models, recipes, suites and other named values",
          {"list", "list coeffs"},
          {{"AXIS", "NAME", "only this one", "Options", true}},
          list};
}

}  // namespace muonbench::cli
