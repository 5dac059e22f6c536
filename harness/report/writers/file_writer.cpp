#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>

#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "harness/report/writers/writer.hpp"
#include "kernels/support/atomic_file.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, const char* cause = std::strerror(errno)) {
  throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), cause));
}

fs::path set_aside(const fs::path& path) {
  for (int n = 1;; ++n) {
    fs::path numbered = fmt::format("{}.{}", path.string(), n);
    if (fs::exists(numbered)) continue;
    fs::rename(path, numbered);
    return numbered;
  }
}

bool is_on(const std::shared_ptr<std::FILE>& lock, const fs::path& path) {
  struct stat ours{};
  struct stat named{};
  return fstat(fileno(lock.get()), &ours) == 0 && stat(path.c_str(), &named) == 0 &&
         ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

std::shared_ptr<std::FILE> locked(const fs::path& path, const fs::path& report) {
  std::FILE* file = std::fopen(path.c_str(), "a+e");  // created if need be, and closed on exec
  if (file == nullptr) cannot_write(report);
  std::shared_ptr<std::FILE> lock(file, std::fclose);
  // Any other failure is a file system without locks. A file that has gone was the other run's.
  if ((flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || !is_on(lock, path))
    cannot_write(report, "another run is writing it; wait for that one, or choose another name");
  return lock;
}

/// Keeps a report's rows as JSON Lines until the report is written, and locks other runs out.
/// It is removed at the end, unless it is to be kept.
class PartialFile : boost::noncopyable {
 public:
  /// Throws if another run is writing the same report.
  PartialFile(const fs::path& report, const FileOptions& options);
  ~PartialFile();

  void append(const Json& line);
  /// Takes the place of the file that is being resumed, if there is one.
  void replace_resumed();
  /// From its start. It is read through the open file, whose name may have been deleted.
  std::istream& contents() { return stream_.seekg(0); }
  void keep(bool wanted) { is_kept_ = wanted; }

 private:
  /// An open file, which holds an exclusive lock until it is closed.
  using Lock = std::shared_ptr<std::FILE>;

  fs::path name_;
  fs::path path_;  ///< beside `name_` while the resumed file is still there
  Lock resumed_;
  Lock lock_;
  std::fstream stream_;
  bool is_kept_ = false;
};

PartialFile::PartialFile(const fs::path& report, const FileOptions& options)
    : name_(partial_path(report)), path_(name_), lock_(locked(name_, report)) {
  const bool is_empty = fs::file_size(name_) == 0;
  if (!is_empty && !options.is_resumed) {
    options.notify("the cases of an earlier, unfinished run were moved to " +
                   set_aside(name_).string());
    lock_ = locked(name_, report);
  }
  if (options.resumed_rows > 0 || options.is_resumed) {
    path_ += ".new";
    resumed_ = std::exchange(lock_, locked(path_, report));
  }
  stream_.open(path_, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  if (!stream_) cannot_write(report);
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if ((!is_kept_ || resumed_) && is_on(lock_, path_)) fs::remove(path_, ignored);
  if (resumed_ && is_on(resumed_, name_) && fs::file_size(name_, ignored) == 0)
    fs::remove(name_, ignored);
}

void PartialFile::append(const Json& line) {
  if (!(stream_ << json_text(line) + "\n").flush()) cannot_write(name_);
}

void PartialFile::replace_resumed() {
  if (!resumed_) return;
  if (is_on(lock_, path_)) fs::rename(path_, name_);
  path_ = name_;
  resumed_.reset();
}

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
        while (std::getline(lines, line)) {
          Json row = Json::parse(line);
          // Only --resume needs these paths, and a finished report may be given to others.
          if (ending.complete && row.contains("loaded_files")) row["loaded_files"] = nullptr;
          writer->add(record_from<ReportRow>(row));
        }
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

fs::path partial_path(const fs::path& path) { return followed(path).string() + ".partial"; }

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
