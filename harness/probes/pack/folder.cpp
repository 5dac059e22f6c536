#include "harness/probes/pack/folder.hpp"

#include <fstream>

#include <boost/crc.hpp>
#include <fmt/core.h>

#include "harness/support/data_files.hpp"
#include "harness/support/text_file.hpp"
#include "kernels/support/atomic_file.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::pack {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int format_version = 1;

[[noreturn]] void refuse(const fs::path& file, const std::string& cause) {
  throw std::runtime_error(fmt::format("{} {}", file.string(), cause));
}

}  // namespace

json fields_of(const Worker::Event& event) {
  json fields = event.fields;
  std::string hashes;
  for (const Bytes array : event.arrays)
    hashes += short_hash({reinterpret_cast<const char*>(array.data()), array.size()});
  if (!event.arrays.empty()) fields["digest"] = short_hash(hashes);
  return fields;
}

std::uint32_t checksum_of(const fs::path& file) {
  if (!is_file(file)) refuse(file, "is missing");
  std::ifstream in(file, std::ios::binary);
  if (!in) refuse(file, "cannot be read");
  boost::crc_32_type crc;
  for (std::string piece(1 << 20, '\0'); in.read(piece.data(), std::ssize(piece)).gcount() > 0;)
    crc.process_bytes(piece.data(), in.gcount());
  return crc.checksum();
}

json read_json(const fs::path& file) {
  if (!is_file(file)) refuse(file, "is missing");
  try {
    const std::string text = read_text_file(file, 256);
    check_nesting(text);
    return json::parse(text);
  } catch (const std::exception&) {
    refuse(file, "is damaged or cut short");
  }
}

void write_seal(const fs::path& seal, const std::vector<std::string>& names) {
  json fields{{"muonbench_pack", format_version}, {"version", build_version()}};
  for (const std::string& name : names)
    fields["checksums"][name] = checksum_of(seal.parent_path() / name);
  replace_file(seal, [&](std::ostream& out) { out << fields.dump(1) << '\n'; });
}

std::vector<fs::path> check_seal(const fs::path& seal, const std::vector<std::string>& needed) {
  const json fields = read_json(seal);
  for (const char* key : {"muonbench_pack", "version", "checksums"}) {
    if (!fields.contains(key)) refuse(seal, "is damaged");
  }
  if (fields.at("muonbench_pack") != format_version || fields.at("version") != build_version()) {
    refuse(seal,
           fmt::format("has format {} of muonbench {}, and this is format {} of \"{}\"",
                       start_of(fields.at("muonbench_pack").dump(), 20),
                       start_of(fields.at("version").dump(), 20), format_version, build_version()));
  }
  const json& checksums = fields.at("checksums");
  if (!std::ranges::all_of(needed, [&](const auto& name) { return checksums.contains(name); }))
    refuse(seal, "is damaged");
  std::vector<fs::path> files{seal};
  for (const auto& [name, checksum] : checksums.items()) {
    if (name.starts_with('/') || name.find("..") != std::string::npos) refuse(seal, "is damaged");
    if (checksum != checksum_of(files.emplace_back(seal.parent_path() / name)))
      refuse(files.back(), "is damaged, cut short or changed, even if only in its line ends");
  }
  return files;
}

}  // namespace muonbench::pack
