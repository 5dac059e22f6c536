#pragma once

#include "harness/subjects/worker.hpp"

// What writing a pack and judging it have in common.

namespace muonbench::pack {

/// The event's fields, with a "digest" in place of its arrays.
nlohmann::json fields_of(const Worker::Event& event);

/// A seal has the format's version, the program's, and the CRC-32 of each file beside it. It is
/// written last, so a folder without one was left unfinished.
void write_seal(const std::filesystem::path& seal, const std::vector<std::string>& names);
/// Gives the seal and its files, among which must be the `needed`. Throws std::runtime_error.
std::vector<std::filesystem::path> check_seal(const std::filesystem::path& seal,
                                              const std::vector<std::string>& needed);

std::uint32_t checksum_of(const std::filesystem::path& file);
nlohmann::json read_json(const std::filesystem::path& file);

}  // namespace muonbench::pack
