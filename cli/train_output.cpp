#include "cli/train_output.hpp"

#include <sstream>

#include "kernels/support/errors.hpp"

namespace muonbench::cli {

Destinations train_destinations(const Arguments& arguments, const std::vector<Sweep>& sweeps) {
  if (is_stdout(arguments.value("save-state").value_or("")))
    throw InputError("--save-state needs a file name");
  std::vector<std::filesystem::path> inputs = files_of(sweeps);
  if (const auto input = arguments.value("input")) inputs.emplace_back(*input);
  // Only --save-state may replace --load-state's file.
  if (const auto loaded = arguments.value("load-state")) {
    FileUses uses({*loaded});
    for (const char* flag : {"json", "csv"}) {
      if (const auto path = arguments.value(flag)) uses.claim(flag, *path);
    }
  }
  return {arguments, {"json", "csv", "save-state"}, inputs};
}

void write_train_outputs(Destinations& destinations, const train::Findings& findings,
                         const train::Checkpoint& last) {
  const auto text_of = [&](auto write) {
    std::ostringstream out;
    write(out, findings);
    return out.str();
  };
  destinations.print(text_of(train::write_table));
  destinations.write("json", text_of(train::write_json));
  destinations.write("csv", text_of(train::write_csv));
  destinations.save("save-state", [&](const std::string& path) {
    if (findings.searches.front().best() == nullptr)
      throw std::runtime_error(path + " is not written, since the run diverged");
    save_checkpoint(path, last);
  });
}

}  // namespace muonbench::cli
