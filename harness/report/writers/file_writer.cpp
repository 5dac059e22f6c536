#include <cerrno>
#include <fstream>
#include <iostream>
#include <sstream>

#include <fmt/format.h>

#include "harness/report/writers/partial_file.hpp"
#include "kernels/support/atomic_file.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

/// For standard output, a pipe or a device, none of which can be replaced: rows go straight there.
/// Only whole lines do, so that a note on standard error never lands inside one.
class StreamWriter final : public ReportWriter {
 public:
  StreamWriter(const fs::path& path, WriterFactory format)
      : name_(path == "-" ? "standard output" : path),
        out_(path == "-" ? &std::cout : &file_),
        writer_(format(pending_)) {
    if (path != "-") file_.open(path, std::ios::binary);
    flush();
  }

  void begin(const RunContext& context) override {
    writer_->begin(context);
    flush();
  }
  void add(const ReportRow& row) override {
    writer_->add(row);
    flush();
  }
  void finish(const Ending& ending) override {
    writer_->finish(ending);
    send(pending_.view());
  }

 private:
  void send(std::string_view text) {
    if (!(*out_ << text).flush()) throw fmt::system_error(errno, "cannot write {}", name_.string());
  }

  void flush() {
    const std::string text = pending_.str();
    const std::size_t whole = text.rfind('\n') + 1;  // 0 if there is none
    pending_.str("");
    pending_ << text.substr(whole);
    send(text.substr(0, whole));
  }

  fs::path name_;
  std::ofstream file_;
  std::ostream* out_;
  std::ostringstream pending_;
  std::unique_ptr<ReportWriter> writer_;
};

class AtomicWriter final : public ReportWriter {
 public:
  AtomicWriter(fs::path path, WriterFactory format, const FileOptions& options)
      : path_(std::move(path)), format_(format), options_(options), partial_(path_, options) {}

  void begin(const RunContext& context) override {
    partial_.append(
        {{"schema_version", schema_version}, {"complete", false}, {"context", json_of(context)}});
    if (options_.resumed_rows == 0) partial_.replace_resumed();
  }
  void add(const ReportRow& row) override {
    partial_.append(json_of(row));
    partial_.keep(true);
    if (++rows_ == options_.resumed_rows) partial_.replace_resumed();
  }

  void finish(const Ending& ending) override {
    try {
      replace_file(path_, [&](std::ostream& out) {
        const std::unique_ptr<ReportWriter> writer = format_(out);
        std::istream& lines = partial_.contents();
        std::string line;
        std::getline(lines, line);
        writer->begin(record_from<RunContext>(Json::parse(line).at("context")));
        while (std::getline(lines, line)) writer->add(record_from<ReportRow>(Json::parse(line)));
        writer->finish(ending);
      });
    } catch (const std::exception& error) {
      throw std::runtime_error(fmt::format("{}; the finished cases are in {}", error.what(),
                                           partial_path(path_).string()));
    }
    partial_.keep(rows_ > 0 && options_.keeps_unfinished && !ending.complete);
  }

 private:
  fs::path path_;
  WriterFactory format_;
  FileOptions options_;
  PartialFile partial_;
  std::size_t rows_ = 0;
};

}  // namespace

std::unique_ptr<ReportWriter> file_writer(const fs::path& path, WriterFactory format,
                                          const FileOptions& options) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (path == "-" || (fs::exists(status) && !fs::is_regular_file(status)))
    return std::make_unique<StreamWriter>(path, format);
  require_replaceable(followed(path));
  return std::make_unique<AtomicWriter>(followed(path), format, options);
}

}  // namespace muonbench
