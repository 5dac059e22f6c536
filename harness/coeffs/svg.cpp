#include "harness/coeffs/svg.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "kernels/support/text.hpp"

namespace muonbench::coeffs {

std::string xml_text(std::string_view text) {
  // XML has no way to write a byte that is not UTF-8. The JSON library replaces those.
  using nlohmann::json;
  const std::string valid =
      json::parse(json(printable(text)).dump(-1, ' ', false, json::error_handler_t::replace));
  std::string escaped;
  for (const char c : valid) {
    const bool is_markup = c == '&' || c == '<' || c == '>';
    escaped += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

std::string svg_text(double x, double baseline, const char* anchor, std::string_view words,
                     std::string_view attributes) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'{}{}>{}</text>\n", x, baseline,
                     anchor, attributes.empty() ? "" : " ", attributes, xml_text(words));
}

}  // namespace muonbench::coeffs
