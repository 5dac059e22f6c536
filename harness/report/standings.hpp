#pragma once

#include "harness/report/row/row.hpp"

// Which of a report's machines or devices is faster, by how much, and why. The terminal, Markdown
// and the HTML page all show this one answer.

namespace muonbench {

struct Standings {
  /// What one rival did on one piece of work. All is empty if it did not try that.
  struct Entry {
    Figure ms;
    Figure ratio;    ///< of its time to the first rival's
    Figure share;    ///< of its ceiling
    Figure ceiling;  ///< in TFLOP/s or GB/s
    Figure spread;   ///< how far the measurements of that ceiling lie apart, as a share of it
    /// Its variant or implementation where the rivals' differ, and any doubt about its time.
    std::string note;
  };
  struct Line {
    std::string work;
    std::vector<Entry> entries;  ///< in the order of `rivals`
  };
  struct Finding {
    std::string claim;
    std::string grounds;
  };

  std::vector<std::string> rivals;  ///< the fastest first
  std::vector<Finding> findings;    ///< none if there is nothing to compare
  std::vector<Line> lines;
  std::vector<std::string> footnotes;
};

/// Whether the report has more than one machine or device.
bool has_rivals(const RunContext& context);

/// Of a row's `source`, it needs only what `standing_fields` keeps.
Standings standings_of(const std::vector<ReportRow>& rows);
Json standing_fields(const ReportRow& row);

/// The heading and the lines, with each rival's ratio, time, share and note.
std::vector<std::vector<std::string>> table_of(const Standings& standings);

}  // namespace muonbench
