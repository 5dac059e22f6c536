#pragma once

#include <cstdio>
#include <filesystem>
#include <fstream>

#include <boost/core/noncopyable.hpp>

#include "harness/report/writers/writer.hpp"

namespace muonbench {

/// Keeps a report's rows as JSON Lines until the report is written, and locks other runs out.
/// It is removed at the end, unless it is to be kept.
class PartialFile : boost::noncopyable {
 public:
  /// Throws if another run is writing the same report.
  PartialFile(const std::filesystem::path& report, const FileOptions& options);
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

  std::filesystem::path name_;
  std::filesystem::path path_;  ///< beside `name_` while the resumed file is still there
  Lock resumed_;
  Lock lock_;
  std::fstream stream_;
  bool is_kept_ = false;
};

}  // namespace muonbench
