#pragma once

#include <filesystem>
#include <functional>
#include <ostream>

namespace muonbench {

/// Replaces the file with what `write` gives, or throws and leaves it as it was. A link is
/// followed. A pipe or a device, which cannot be replaced, is written to.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write);

/// The file that a link leads to, which is what gets replaced, or else `path` itself.
std::filesystem::path followed(const std::filesystem::path& path);

/// Throws now what `replace_file` would throw for want of a folder or a permission.
void require_replaceable(const std::filesystem::path& path);

}  // namespace muonbench
