#pragma once

#include <filesystem>
#include <memory>

#include <boost/core/noncopyable.hpp>

#include "harness/report/row/row.hpp"
#include "harness/support/format.hpp"

namespace muonbench {

/// Takes a report piece by piece, new or saved, so that none has to be held whole.
class ReportWriter : boost::noncopyable {
 public:
  virtual ~ReportWriter() = default;

  virtual void begin(const RunContext& /*context*/) {}
  virtual void add(const ReportRow& row) = 0;
  virtual void finish(const Ending& /*ending*/) {}
};

/// The base of the formats that write each row as it comes.
class TextWriter : public ReportWriter {
 public:
  explicit TextWriter(std::ostream& out) : out_(out) {}

 protected:
  std::ostream& out_;
  int rows_ = 0;  ///< that a list of them has so far
};

/// Each writes its format to `out`, which must outlive it.
using WriterFactory = std::unique_ptr<ReportWriter> (*)(std::ostream& out);
std::unique_ptr<ReportWriter> json_writer(std::ostream& out);
std::unique_ptr<ReportWriter> csv_writer(std::ostream& out);
std::unique_ptr<ReportWriter> markdown_writer(std::ostream& out);
std::unique_ptr<ReportWriter> junit_writer(std::ostream& out);
std::unique_ptr<ReportWriter> gbench_writer(std::ostream& out);
std::unique_ptr<ReportWriter> html_writer(std::ostream& out);

/// For the terminal: the results as they come, and at the end how they compare with the baseline.
std::unique_ptr<ReportWriter> table_writer(std::ostream& out, bool colour);
std::unique_ptr<ReportWriter> comparison_writer(std::ostream& out, bool colour, bool follows_table);
/// Likewise, how the report's machines or devices compare with each other.
std::unique_ptr<ReportWriter> standings_writer(std::ostream& out, bool colour);

struct FileOptions {
  Notify notify;
  /// The first rows that will be added are an earlier run's, whose files stay until they are safe.
  std::size_t resumed_rows = 0;
  bool is_resumed = false;  ///< the partial file that is there is that run's
  /// Leaves the partial file after an incomplete report, for a format that cannot be read back.
  bool keeps_unfinished = false;
};

/// Where the rows of a report that is bound for `path` are kept until it is finished.
std::filesystem::path partial_path(const std::filesystem::path& path);

/// Writes to `path`, or to standard output for "-". Each row goes to `path`.partial at once, and
/// `path` is replaced atomically at the end. Throws now if the path cannot be written, or another
/// run is writing it.
std::unique_ptr<ReportWriter> file_writer(const std::filesystem::path& path, WriterFactory format,
                                          const FileOptions& options);

}  // namespace muonbench
