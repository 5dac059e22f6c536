#include <cmath>

#include <fmt/core.h>

#include "harness/coeffs/figure.hpp"
#include "harness/coeffs/svg.hpp"

namespace muonbench::coeffs {
namespace {

struct Tick {
  double place;  ///< from 0 to 1 along its axis
  std::string label;
};

/// The curve, with each axis running from 0 to 1.
class Canvas {
 public:
  Canvas(const Profile& profile, int column_count)
      : decades_{std::floor(std::log10(profile.inputs.low)) - 1, std::log10(profile.inputs.high)} {
    const auto edge = [&](int column) {
      return std::pow(10, std::lerp(decades_.low, decades_.high, 1.0 * column / column_count));
    };
    const auto to_half = [](double f) { return std::ceil(2 * std::clamp(f, 0.0, most)) / 2; };
    for (int i = 0; i < column_count; ++i) {
      const Interval f =
          columns_.emplace_back(reference::image(profile.schedule, {edge(i), edge(i + 1)}));
      values_ = {std::min(values_.low, -to_half(-f.low)), std::max(values_.high, to_half(f.high))};
    }
    for (Interval& f : columns_) f = {height_of(f.low), height_of(f.high)};
  }

  [[nodiscard]] const std::vector<Interval>& columns() const { return columns_; }
  [[nodiscard]] double height_of(double f) const {
    return std::clamp((f - values_.low) / (values_.high - values_.low), 0.0, 1.0);
  }

  [[nodiscard]] std::vector<Tick> input_ticks() const {
    const double span = decades_.high - decades_.low;
    const int stride = static_cast<int>(std::ceil(span / 8));
    std::vector<Tick> ticks;
    for (int power = static_cast<int>(decades_.low); power <= decades_.high; power += stride)
      ticks.push_back({(power - decades_.low) / span, fmt::format("{:g}", std::pow(10, power))});
    return ticks;
  }
  [[nodiscard]] std::vector<Tick> value_ticks() const {
    std::vector<Tick> ticks;
    for (int halves = static_cast<int>(2 * values_.low); halves <= 2 * values_.high; ++halves)
      ticks.push_back({height_of(halves / 2.0), fmt::format("{:.1f}", halves / 2.0)});
    return ticks;
  }

 private:
  static constexpr double most = reference::blow_up_factor;

  Interval decades_;
  Interval values_{0, 1.5};
  std::vector<Interval> columns_;
};

}  // namespace

std::string terminal_plot(const Profile& profile) {
  constexpr int width = 66;
  const Canvas canvas(profile, width);
  const std::vector<Tick> values = canvas.value_ticks();
  const auto top = (std::ssize(values) - 1) * (values.size() > 5 ? 3 : 5);
  const auto row_of = [&](double height) { return std::lround(height * static_cast<double>(top)); };

  std::vector<std::string> labels(top + 1);
  for (const auto& [place, label] : values) labels[row_of(place)] = label;
  std::string text = "f(s)\n";
  for (auto row = top; row >= 0; --row) {
    const bool is_guide = row == row_of(canvas.height_of(1)) || row == row_of(canvas.height_of(0));
    const char blank = is_guide ? '.' : ' ';
    std::string line = fmt::format("{:>4} |", labels[row]);
    for (const Interval f : canvas.columns())
      line += row >= row_of(f.low) && row <= row_of(f.high) ? '*' : blank;
    text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  std::string axis(width + 1, '-');
  std::string numbers;
  for (const auto& [place, label] : canvas.input_ticks()) {
    const auto column = std::lround(place * width);
    axis[column] = '+';
    numbers.resize(5 + column - label.size() / 2, ' ');
    numbers += label;
  }
  return fmt::format("{}     {} s\n{}\n", text, axis, numbers);
}

std::string svg_plot(const Profile& profile) {
  constexpr int width = 640;
  const Canvas canvas(profile, width);
  const auto x = [](double place) { return 60 + width * place; };
  const auto y = [](double height) { return 360 - 320 * height; };
  const std::string title = fmt::format("{}, {} steps", profile.set.name, profile.schedule.size());

  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 730 410' role='img' "
      "font-family='sans-serif' font-size='13'>\n<title>{}</title>\n"
      "<rect width='730' height='410' fill='white'/>\n",
      xml_text(title));
  for (const auto& [place, label] : canvas.input_ticks()) {
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#ddd'/>\n", x(place), y(0), y(1));
    svg += svg_text(x(place), y(0) + 18, "middle", label);
  }
  for (const auto& [place, label] : canvas.value_ticks()) {
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='{}'/>\n", x(0), y(place), x(1),
                       label == "1.0" || label == "0.0" ? "#777" : "#ddd");
    svg += svg_text(x(0) - 8, y(place) + 4, "end", label);
  }
  std::string upper;
  std::string lower;
  for (int column = 0; const Interval f : canvas.columns()) {
    const double left = x((column++ + 0.5) / width);
    upper += fmt::format("{:.1f},{:.1f} ", left, y(f.high));
    lower.insert(0, fmt::format("{:.1f},{:.1f} ", left, y(f.low)));
  }
  svg += fmt::format(
      "<polygon points='{}{}' fill='#0b62a4' stroke='#0b62a4' stroke-linejoin='round'/>\n", upper,
      lower);
  return svg + svg_text(x(0), 24, "start", "f(s) of " + title) +
         svg_text(x(0.5), 400, "middle", "s, a singular value after normalisation") + "</svg>\n";
}

}  // namespace muonbench::coeffs
