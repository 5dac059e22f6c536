#include "harness/coeffs/figure.hpp"

#include <array>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "harness/coeffs/figure_data.hpp"
#include "harness/coeffs/svg.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"
#include "reference/schedule_analysis.hpp"

namespace muonbench::coeffs {
namespace {

using reference::Interval;

constexpr double width = 1000;
constexpr double row_height = 490;
constexpr double plot_top = 40;
constexpr double plot_bottom = 400;
constexpr Interval left_panel{64, 470};
constexpr Interval right_panel{560, 984};

// Okabe and Ito's colours, which colour-blind readers can tell apart, and shapes for grey print.
struct Style {
  const char* colour;
  const char* marker;  ///< a path around the origin
};
constexpr std::array<Style, most_curves> styles{
    {{"#0072b2", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"},
     {"#d55e00", "m-4-4h8v8h-8z"},
     {"#009e73", "m0-5l5 9h-10z"},
     {"#cc79a7", "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z"},
     {"#e69f00", "m0 5l5-9h-10z"},
     {"#56b4e9", "m5 0l-9 5v-10z"},
     {"#000000", "m-5 0l9 5v-10z"}}};

struct Axis {
  Interval values;
  Interval pixels;
  bool is_logarithmic = false;

  [[nodiscard]] double at(double value) const {
    const auto place = [&](double v) { return is_logarithmic ? std::log(v) : v; };
    const double share = (place(std::clamp(value, values.low, values.high)) - place(values.low)) /
                         (place(values.high) - place(values.low));
    return std::lerp(pixels.low, pixels.high, share);
  }
  /// The value at that share of a logarithmic axis.
  [[nodiscard]] double value_at(double share) const {
    return values.low * std::pow(values.high / values.low, share);
  }
  /// Round values of a logarithmic axis: the more, the fewer decades it has.
  [[nodiscard]] std::vector<double> ticks() const {
    const double decades = std::log10(values.high / values.low);
    std::vector<double> multiples{1};
    if (decades < 3) multiples = {1, 2, 5};
    if (decades < 1.2) multiples = {1, 1.5, 2, 3, 4, 5, 6, 8};
    const int stride = static_cast<int>(std::ceil(decades / 8));
    std::vector<double> all;
    for (int power = static_cast<int>(std::floor(std::log10(values.low)));
         power <= std::log10(values.high); power += stride) {
      for (const double multiple : multiples) all.push_back(multiple * std::pow(10, power));
    }
    std::erase_if(all, [&](double v) { return v < 0.999 * values.low || v > 1.001 * values.high; });
    return all;
  }
};

std::string point(double x, double y) { return fmt::format("{:.1f},{:.1f} ", x, y); }

std::string line(double x1, double y1, double x2, double y2, const char* colour = "#e4e4e4") {
  return fmt::format("<path d='M{}L{}' stroke='{}'/>\n", point(x1, y1), point(x2, y2), colour);
}

std::string frame(const Axis& x, const Axis& y) {
  return fmt::format("<path d='M{}V{:.1f}H{:.1f}' fill='none' stroke='#333'/>\n",
                     point(x.pixels.low, y.pixels.high), y.pixels.low, x.pixels.high);
}

std::string marker(double x, double y, const Style& style, bool is_hollow) {
  return fmt::format("<path d='M{}{}' fill='{}' stroke='{}' stroke-width='1.4'/>\n", point(x, y),
                     style.marker, is_hollow ? "white" : style.colour, style.colour);
}

std::string titles(Interval panel, const std::string& title, const char* x_title,
                   const char* y_title) {
  return svg_text(panel.low - 50, plot_top - 18, "start", title, "font-weight='bold'") +
         svg_text(std::midpoint(panel.low, panel.high), plot_bottom + 40, "middle", x_title) +
         svg_text(-std::midpoint(plot_top, plot_bottom), panel.low - 44, "middle", y_title,
                  "transform='rotate(-90)'");
}

std::string tick_label(double x, double baseline, const char* anchor, double value,
                       const Axis& axis) {
  if (std::log10(axis.values.high / axis.values.low) < 3)
    return svg_text(x, baseline, anchor, fmt::format("{:g}", value));
  return fmt::format(
      "<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>10<tspan dy='-6' "
      "font-size='10'>{}</tspan></text>\n",
      x, baseline + 2, anchor, std::lround(std::log10(value)));
}

// The start and the end of a long name, since files often differ only in the end.
std::string label_of(const std::string& name) {
  constexpr std::size_t most = 36;
  if (name.size() <= most) return name;
  return fmt::format("{}…{}", start_of(name, most / 2),
                     name.substr(start_of(name, name.size() - most / 2).size()));
}

// A gap is left where a set cannot be recommended.
std::string error_curve(const Curve& curve, const Axis& x, const Axis& y) {
  const Style& style = styles.at(curve.style);
  std::string path;
  std::string markers;
  for (int before = -2; const ErrorPoint& p : curve.points) {
    path += (p.steps == std::exchange(before, p.steps) + 1 ? "L" : "M") +
            point(x.at(p.steps), y.at(p.mean.value));
    markers += marker(x.at(p.steps), y.at(p.mean.value), style, p.mean.is_estimate);
  }
  return fmt::format(
      "<g><title>{}</title>\n<path d='{}' fill='none' stroke='{}' stroke-width='2'/>\n{}</g>\n",
      xml_text(curve.name), path, style.colour, markers);
}

std::string error_band(const Curve& curve, const Axis& x, const Axis& y) {
  const Style& style = styles.at(curve.style);
  std::string path;
  for (const ErrorPoint* before = nullptr; const ErrorPoint& p : curve.points) {
    const bool is_joined = before != nullptr && before->steps + 1 == p.steps;
    const ErrorPoint& from = is_joined ? *before : p;
    const double half = curve.points.size() == 1 ? 6 : 0;  // of a lone point's bar
    const double left = x.at(from.steps) - half;
    const double right = x.at(p.steps) + half;
    path += "M" + point(left, y.at(from.lower_quartile)) + point(right, y.at(p.lower_quartile)) +
            point(right, y.at(p.upper_quartile)) + point(left, y.at(from.upper_quartile)) + "z";
    before = &p;
  }
  return fmt::format("<path d='{}' fill='{}' fill-opacity='0.12'/>\n", path, style.colour);
}

std::string error_panel(const Comparison& comparison) {
  Interval steps{HUGE_VAL, 0};
  Interval errors{HUGE_VAL, 0};
  for (const Curve& curve : comparison.curves) {
    for (const ErrorPoint& p : curve.points) {
      steps = {std::min<double>(steps.low, p.steps), std::max<double>(steps.high, p.steps)};
      errors = {std::min({errors.low, p.lower_quartile, p.mean.value}),
                std::max({errors.high, p.upper_quartile, p.mean.value})};
    }
  }
  std::string svg = titles(left_panel, "Polar error: " + comparison.title,
                           comparison.is_part_way ? "steps done" : "steps", "polar error");
  if (errors.high == 0)
    return svg +
           svg_text(left_panel.low, plot_top + 30, "start", "No set is stable on these matrices.");
  const Axis x{{steps.low - 0.25, steps.high + 0.25}, left_panel};
  const Axis y{{std::max(errors.low, 1e-9) / 1.2, std::max(errors.high, 1e-9) * 1.2},
               {plot_bottom, plot_top},
               true};
  const int stride = static_cast<int>((steps.high - steps.low) / 12) + 1;
  for (int step = static_cast<int>(steps.low); step <= steps.high; step += stride)
    svg += line(x.at(step), plot_top, x.at(step), plot_bottom) +
           svg_text(x.at(step), plot_bottom + 18, "middle", std::to_string(step));
  for (const double error : y.ticks()) {
    svg += line(left_panel.low, y.at(error), left_panel.high, y.at(error)) +
           tick_label(left_panel.low - 6, y.at(error) + 4, "end", error, y);
  }
  for (const Curve& curve : comparison.curves) svg += error_band(curve, x, y);
  // The first is drawn last, on top.
  std::for_each(comparison.curves.rbegin(), comparison.curves.rend(),
                [&](const Curve& curve) { svg += error_curve(curve, x, y); });
  return svg + frame(x, y);
}

// A path to fill, from 0 to 1 in height.
std::string histogram(const std::vector<double>& values, const Axis& x) {
  constexpr int bins = 80;
  std::array<double, bins> counts{};
  const double bin_width = (x.pixels.high - x.pixels.low) / bins;
  for (const double value : values) {
    if (value >= x.values.low)
      ++counts.at(std::min(bins - 1, static_cast<int>((x.at(value) - x.pixels.low) / bin_width)));
  }
  const double tallest = std::max(1.0, std::ranges::max(counts));
  std::string path = fmt::format("M{} 0", x.pixels.low);
  for (const double count : counts) path += fmt::format("V{:.3f}h{}", count / tallest, bin_width);
  return path + "V0z";
}

// Each column covers all that f takes there, so fast ripples are never sampled away.
std::string response(const Schedule& schedule, const Style& style, const Axis& x, const Axis& y) {
  constexpr int columns = 640;
  std::string upper;
  std::string lower;
  for (int i = 0; i < columns; ++i) {
    const Interval f = reference::image(
        schedule, {x.value_at(1.0 * i / columns), x.value_at((i + 1.0) / columns)});
    const double place = std::lerp(x.pixels.low, x.pixels.high, (i + 0.5) / columns);
    upper += point(place, y.at(f.high));
    lower.insert(0, point(place, y.at(f.low)));
  }
  return fmt::format(
      "<polygon points='{0}{1}' fill='{2}' stroke='{2}' stroke-width='1.2' "
      "stroke-linejoin='round'/>\n",
      upper, lower, style.colour);
}

// A strip for each set, since ripples cannot be read on top of each other. They are the legend too.
std::string response_panel(const Comparison& comparison) {
  if (comparison.curves.empty()) return "";
  std::vector<double> values = comparison.singular_values;
  std::ranges::sort(values);
  const double highest = std::max(1.0, values.back());
  const double lowest = std::clamp(values[values.size() / 200], 1e-12 * highest, 1e-3 * highest);
  const Axis x{{std::pow(10, std::floor(std::log10(lowest))), highest}, right_panel, true};
  const std::string spectrum = histogram(values, x);

  std::string svg = titles(right_panel, "Response, over the singular values (grey)",
                           "singular value s, after normalisation", "f(s)");
  for (const double s : x.ticks()) svg += tick_label(x.at(s), plot_bottom + 18, "middle", s, x);
  const double pitch = (plot_bottom - plot_top) / static_cast<double>(comparison.curves.size());
  for (std::size_t i = 0; const Curve& curve : comparison.curves) {
    const double start = plot_top + pitch * static_cast<double>(i++);
    const Style& style = styles.at(curve.style);
    const double peak = reference::image(curve.response, x.values).high;
    const Axis y{{0, std::clamp(peak, 1.3, reference::blow_up_factor)},
                 {start + pitch, start + 18}};
    for (const double s : x.ticks()) svg += line(x.at(s), y.pixels.low, x.at(s), y.pixels.high);
    svg += fmt::format("<path d='{}' transform='matrix(1 0 0 {:.1f} 0 {:.1f})' fill='#d0d0d0'/>\n",
                       spectrum, y.at(1) - y.at(0), y.at(0));
    svg += line(right_panel.low, y.at(1), right_panel.high, y.at(1), "#999");
    for (const int f : {0, 1})
      svg += svg_text(right_panel.low - 6, y.at(f) + 4, "end", std::to_string(f));
    svg += response(curve.response, style, x, y) + frame(x, y) +
           marker(right_panel.low + 12, start + 12, style, false) +
           svg_text(
               right_panel.low + 24, start + 16.5, "start",
               fmt::format("{}, {}", label_of(curve.name), counted(curve.response.size(), "step")));
  }
  return svg;
}

std::string key_of(const Sample& sample) {
  return fmt::format(
      "Lines are means over {}, and bands the interquartile range. Hollow markers include "
      "estimates from the singular values.",
      counted(sample.matrices.size(), "matrix", "matrices"));
}

std::string preformatted(const std::string& text) {
  return "<pre>" + join(mapped(split(text, '\n'), xml_text), "\n") + "</pre>";
}

}  // namespace

std::string figure_svg(const Ranking& ranking, const Sample& sample) {
  std::string rows;
  double height = 0;
  for (const Comparison& comparison : comparisons_of(ranking, sample)) {
    rows += fmt::format("<g transform='translate(0 {})'>\n{}{}</g>\n", height,
                        error_panel(comparison), response_panel(comparison));
    height += row_height;
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "role='img' font-family='Helvetica, Arial, sans-serif' font-size='14'>\n"
      "<title>Newton-Schulz coefficient sets: polar error and response</title>\n"
      "<rect width='{0}' height='{1}' fill='white'/>\n{2}{3}</svg>\n",
      width, height, rows,
      svg_text(14, height - 18, "start", key_of(sample), "fill='#555' font-size='13'"));
}

std::string figure_page(const Ranking& ranking, const Sample& sample, const std::string& findings,
                        const std::vector<std::string>& command) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>muonbench: coefficient sets</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em; }}
figure {{ margin: 0; }}
svg {{ width: 100%; height: auto; }}
pre {{ font-size: 13px; overflow-x: auto; background: #f5f5f5; padding: 1em; }}
</style>
<h1>Coefficient sets on your matrices</h1>
<figure>
{}<figcaption>Left: each set's distance from the exact polar factor, where lower is better. Right: what
each set does to a singular value, over a histogram of the sample's own; the ideal is 1 wherever there is
grey. Your sets and the best built-in ones are drawn, except where a set is unstable or reverses signs. The table has them all.
</figcaption>
</figure>
<h2>Results</h2>
{}
<h2>Command</h2>
{}
</html>
)",
                     figure_svg(ranking, sample), preformatted(findings),
                     preformatted(printable(join(command, " ")) + "\n"));
}

}  // namespace muonbench::coeffs
