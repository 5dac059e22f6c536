#include "harness/coeffs/svg.hpp"

#include <fmt/core.h>

#include "kernels/support/text.hpp"

namespace muonbench::coeffs {

std::string xml_text(std::string_view text) {
  // XML has no way to write a control character, or a byte that is not UTF-8.
  const std::string valid = printable(text);
  return replace_all(replace_all(replace_all(valid, "&", "&#38;"), "<", "&#60;"), ">", "&#62;");
}

std::string svg_text(double x, double baseline, const char* anchor, std::string_view words,
                     std::string_view attributes) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'{}{}>{}</text>\n", x, baseline,
                     anchor, attributes.empty() ? "" : " ", attributes, xml_text(words));
}

}  // namespace muonbench::coeffs
