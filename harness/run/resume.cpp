#include "harness/run/resume.hpp"

#include "harness/report/context.hpp"
#include "harness/support/data_files.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

bool holds_something(const fs::path& path) { return is_file(path) && fs::file_size(path) > 0; }

struct EarlierRun {
  fs::path source;
  SavedReport report;
  std::set<fs::path> partial_files;
};

// A kill leaves a partial file for each output, and an interrupt the JSON report itself.
std::optional<EarlierRun> find_earlier_run(const std::vector<fs::path>& files,
                                           const fs::path& json) {
  if (files.empty())
    throw InputError("--resume needs the file that the earlier run wrote to, as in --json r.json");
  std::optional<EarlierRun> found;
  for (const fs::path& file : files) {
    const fs::path partial = partial_path(file);
    if (!holds_something(partial)) continue;
    SavedReport report = SavedReport::load(partial);
    if (!found)
      found = {partial, std::move(report), {partial}};
    else if (report.context.source == found->report.context.source)
      found->partial_files.insert(partial);
  }
  if (!found && files.front() == json && holds_something(json))
    found = {json, SavedReport::load(json), {}};
  return found;
}

void check_belongs(const SavedReport& earlier, const RunContext& context,
                   const std::vector<Case>& cases) {
  if (!is_same_hardware(earlier.context.devices, context.devices)) {
    throw InputError("it was measured on {}, and this is {}",
                     hardware_text(earlier.context.devices), hardware_text(context.devices));
  }
  if (earlier.context.commit != context.commit) {
    throw InputError("it was measured by muonbench {}, and this is {}", earlier.context.commit,
                     context.commit);
  }
  std::set<std::string> ids;
  for (const Case& c : cases) ids.insert(c.id);
  for (const ReportRow& row : earlier.rows) {
    if (!ids.contains(row.id)) throw InputError("it holds {}, which is not in this sweep", row.id);
  }
}

// A skip or an error may have been the machine's doing, and another mode may have left work out.
bool is_finished(const ReportRow& row, const RunOptions& options) {
  if (!row.has_run() || std::ranges::count(row.warnings, interrupted_warning) > 0) return false;
  const bool lacks_verdict = row.accuracy.source.is_null() && row.status == Status::unverified &&
                             !is_among(row.warnings, no_formula_warning);
  const bool lacks_time = row.is_sound() && !row.time_ms.median;
  return !(options.verify && lacks_verdict) && !(options.timing && lacks_time) &&
         (!options.save_folder || !row.saved.is_null());
}

// A model's other optimizers are given as multiples of its AdamW in the same run.
void reopen_model_baselines(const std::vector<Case>& cases, std::set<std::string>& finished) {
  std::set<const InputSource*> unfinished;
  for (const Case& c : cases) {
    if (!finished.contains(c.id)) unfinished.insert(c.input.get());
  }
  for (const Case& c : cases) {
    if (c.is_model_baseline() && unfinished.contains(c.input.get())) finished.erase(c.id);
  }
}

// But for the program's path and --resume itself.
std::string flags_of(const RunContext& context) {
  std::vector<std::string> words = context.command;
  if (!words.empty()) words.erase(words.begin());
  std::erase(words, "--resume");
  return join(words, " ");
}

}  // namespace

Resumed resume(const std::vector<fs::path>& files, const fs::path& json, const RunContext& context,
               const RunOptions& options, const std::vector<Case>& cases, const Notify& notify) {
  std::optional<EarlierRun> earlier = find_earlier_run(files, json);
  // A gate that kept a finished run's rows would pass without measuring anything.
  if (!earlier || (context.baseline && earlier->report.ending.complete)) {
    notify("there is nothing to resume, so the sweep starts from its first case");
    return {.cases_left = cases};
  }
  in_context("cannot resume " + earlier->source.string(),
             [&] { check_belongs(earlier->report, context, cases); });

  Resumed resumed{.partial_files = earlier->partial_files};
  std::set<std::string> finished;
  std::map<std::string, const Case*> case_of;
  for (const Case& c : cases) case_of[c.id] = &c;
  std::size_t outdated = 0;
  for (Fingerprints fingerprints; const ReportRow& row : earlier->report.rows) {
    const Case& c = *case_of.at(row.id);
    // Without these nothing shows that the row is about today's code. A complete report has none.
    const bool is_users =
        c.implementation->is_users() || (options.against && options.against->is_users());
    const bool is_known = !row.loaded_files.empty() && !earlier->report.ending.complete;
    if (!is_finished(row, options) || (is_users && !is_known)) continue;
    if (row.fingerprint == fingerprints.of(c, options, row.loaded_files))
      finished.insert(row.id);
    else
      ++outdated;
  }
  if (outdated > 0)
    notify(fmt::format(
        "measuring {} again, since an input file, an --impl, what it loads or a limit has changed",
        counted(outdated, "case")));
  if (options.timing) reopen_model_baselines(cases, finished);
  for (ReportRow& row : earlier->report.rows) {
    if (!finished.contains(row.id)) continue;
    row.comparison = {};
    resumed.rows.push_back(std::move(row));
  }
  resumed.cases_left = filtered(cases, [&](const Case& c) { return !finished.contains(c.id); });
  notify(fmt::format("resuming {}: {} of {} cases are done", earlier->source.string(),
                     finished.size(), cases.size()));
  if (const std::string flags = flags_of(earlier->report.context); flags != flags_of(context))
    notify("the finished cases were timed with the earlier command: " + flags);
  return resumed;
}

}  // namespace muonbench
