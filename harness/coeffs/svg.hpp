#pragma once

#include <string>
#include <string_view>

namespace muonbench::coeffs {

/// Any bytes as one line of text for XML or HTML, outside attributes.
std::string xml_text(std::string_view text);

/// A label. `anchor` is "start", "middle" or "end"; `attributes` are not escaped.
std::string svg_text(double x, double baseline, const char* anchor, std::string_view words,
                     std::string_view attributes = "");

}  // namespace muonbench::coeffs
