#pragma once

#include <set>

#include "cli/command.hpp"
#include "harness/report/writers/writer.hpp"

namespace muonbench::cli {

std::vector<Flag> output_flags();
/// Throws InputError if the text is empty, too long or not printable.
std::string checked_label(std::string_view text);
/// The files that the output flags name, with that of --json first.
std::vector<std::filesystem::path> output_files(const Arguments& arguments);

struct OutputOptions {
  bool shows_results = true;  ///< as a table on the terminal; a comparison is always shown
  bool is_resumable = false;  ///< an interrupt must leave something that --resume can read
  /// The rows of an earlier run that are about to be added again, and its partial files.
  std::size_t resumed_rows = 0;
  std::set<std::filesystem::path> resumed{};
  bool takes_label = true;  ///< --label names what it writes
};

/// The terminal table and the files that the flags ask for, written together. A file that fails
/// is named on standard error and given up, and the others go on.
class Output final : public ReportWriter {
 public:
  /// Throws if a path cannot be written, or is one of the `inputs`.
  Output(const Arguments& arguments, const std::vector<std::filesystem::path>& inputs,
         const OutputOptions& options = {});

  void begin(const RunContext& unlabelled) override;
  void add(const ReportRow& row) override;
  void finish(const Ending& ending) override;

  /// Of the outcome, with an error added if a file was not written.
  [[nodiscard]] ExitCode exit_code(Outcome outcome = {}) const;
  [[nodiscard]] int count(Status status) const;
  [[nodiscard]] bool has_data_on_stdout() const { return data_on_stdout_; }

 private:
  void to_each(const std::function<void(ReportWriter&)>& write);

  std::vector<std::unique_ptr<ReportWriter>> writers_;
  std::optional<std::string> label_;
  bool data_on_stdout_ = false;
  bool shows_results_;
  std::map<Status, int> counts_;
  bool has_failed_ = false;
};

}  // namespace muonbench::cli
