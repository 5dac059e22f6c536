#include "harness/report/standings.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "harness/support/format.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// Two runs on one machine differ by about this factor.
constexpr double least_lead = 1.03;

using Words = std::vector<std::string>;
/// A row for each rival, or null.
using Heat = std::vector<const ReportRow*>;

Figure positive(const Json& value) {
  return value.is_number() && value > 0 ? Figure(value.get<double>()) : Figure();
}

Figure ceiling_field(const ReportRow& row, const char* name) {
  return positive(member_of(member_of(row.source, "ceiling"), name));
}

Figure time_of(const ReportRow* row) {
  const bool is_timed = row != nullptr && row->is_sound() && row->time_ms.median > 0;
  return is_timed ? row->time_ms.median : Figure();
}

std::string device_of(const ReportRow& row) {
  const Figure ordinal = positive(member_of(row.source, "device_ordinal"));
  return ordinal ? fmt::format("{}:{}", row.device, *ordinal) : row.device;
}

/// The parts of an id that say what is computed, and those that say how.
struct WorkAndWay {
  Words work, way;
};

WorkAndWay parts_of(const ReportRow& row) {
  constexpr std::size_t device_at = 1;
  constexpr std::size_t variant_at = 6;
  WorkAndWay parts;
  const std::vector<std::string_view> all = split(row.id, '/');
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto is = [&](const char* key) { return all[i].starts_with(key); };
    if (i == device_at || is("machine=") || is("instance=")) continue;
    const bool is_way = is("impl=") || is("products=") || (i == variant_at && !row.coeffs.empty());
    (is_way ? parts.way : parts.work).emplace_back(all[i]);
  }
  return parts;
}

/// The rows of a report, by the work that they did and by who did it.
class Heats {
 public:
  explicit Heats(const std::vector<ReportRow>& rows) {
    std::map<std::string, std::set<std::string>> devices;
    const auto ran = pointers_to(rows, [](const ReportRow& row) { return !row.device.empty(); });
    for (const ReportRow* row : ran) devices[row->machine].insert(device_of(*row));
    std::vector<Words> works;
    std::map<Words, std::map<Words, std::map<std::size_t, const ReportRow*>>> by_work_and_way;
    for (const ReportRow* row : ran) {
      // Where a machine has one device, the machine names it, so a CPU's cases meet a GPU's.
      const std::string device = devices[row->machine].size() > 1 ? device_of(*row) : "";
      const std::string rival(trim(row->machine + " " + device));
      if (!is_among(rivals, rival)) rivals.push_back(rival);
      const auto [work, way] = parts_of(*row);
      if (!by_work_and_way.contains(work)) works.push_back(work);
      keep_faster(by_work_and_way[work][way][std::ranges::find(rivals, rival) - rivals.begin()],
                  row);
    }
    for (const Words& work : works) add(work, by_work_and_way[work]);
  }

  Words rivals;
  std::vector<Words> titles;
  std::vector<Heat> heats;
  std::size_t unmatched = 0;  ///< timed work that only one rival tried

 private:
  static void keep_faster(const ReportRow*& kept, const ReportRow* row) {
    if (kept == nullptr || time_of(row).value_or(HUGE_VAL) < time_of(kept).value_or(HUGE_VAL))
      kept = row;
  }

  // Rivals that tried the same implementations and variants meet in each. Others, such as our
  // kernel on one card and PyTorch on another, meet with their fastest.
  void add(const Words& work,
           const std::map<Words, std::map<std::size_t, const ReportRow*>>& by_way) {
    Heat fastest(rivals.size());
    for (const auto& [way, rows] : by_way) {
      for (const auto& [rival, row] : rows) keep_faster(fastest[rival], row);
    }
    if (std::ranges::none_of(fastest, [](auto* row) { return time_of(row).has_value(); })) return;
    const std::size_t count = fastest.size() - std::ranges::count(fastest, nullptr);
    unmatched += count < 2 ? 1 : 0;
    if (count < 2) return;
    if (std::ranges::any_of(by_way, [&](const auto& way) { return way.second.size() < count; })) {
      titles.push_back(work);
      heats.push_back(fastest);
      return;
    }
    for (const auto& [way, rows] : by_way) {
      append(titles.emplace_back(work), by_way.size() > 1 ? way : Words());
      heats.emplace_back(rivals.size());
      for (const auto& [rival, row] : rows) heats.back()[rival] = row;
    }
  }
};

// Each keeps its kernel, shape and dtype, and what tells it from other lines of that kernel.
Words shortened_titles(const std::vector<Words>& titles) {
  std::map<std::string, std::map<std::string, int>> uses_by_kernel;
  for (const Words& title : titles) {
    for (const std::string& part : title) ++uses_by_kernel[title.front()][part];
  }
  return mapped(titles, [&](const Words& title) {
    std::map<std::string, int>& uses = uses_by_kernel[title.front()];
    Words kept;
    for (const std::string& part : title) {
      if (kept.size() < 3 || uses[part] < uses[title.front()]) kept.push_back(part);
    }
    return join(kept, " ");
  });
}

double geometric_mean(const std::vector<double>& values) {
  const auto add_log = [](double sum, double value) { return sum + std::log(value); };
  return std::exp(std::accumulate(values.begin(), values.end(), 0.0, add_log) /
                  static_cast<double>(values.size()));
}

// Each rival's times are taken relative to the others' in the same heat, so that one which skipped
// the large cases gains nothing.
std::vector<std::size_t> fastest_first(const Heats& all) {
  std::vector<std::vector<double>> relative(all.rivals.size());
  for (const Heat& heat : all.heats) {
    const std::vector<Figure> times = filtered(mapped(heat, time_of), &Figure::has_value);
    if (times.size() < 2) continue;
    const double typical = geometric_mean(mapped(times, [](Figure ms) { return *ms; }));
    for (std::size_t i = 0; i < heat.size(); ++i) {
      if (const Figure ms = time_of(heat[i])) relative[i].push_back(*ms / typical);
    }
  }
  std::vector<std::size_t> order(all.rivals.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    return relative[i].empty() ? HUGE_VAL : geometric_mean(relative[i]);
  });
  return order;
}

std::string way_of(const ReportRow& row) { return row.impl == "builtin" ? row.variant : row.impl; }

// An external kernel's operations are unknown. Then all count the textbook's, to stay comparable.
bool counts_textbook(const Heat& heat) {
  return std::ranges::any_of(heat, [](const ReportRow* row) {
    return time_of(row) && ceiling_field(*row, "tflops") && !ceiling_field(*row, "share");
  });
}

bool is_chosen_by_auto(const ReportRow* row) {
  return time_of(row) && !row->variant.empty() && parts_of(*row).way == Words{"auto"};
}

// Where `auto` chose different variants, a gap between two lines may be theirs and not the dtype's.
bool has_several_choices(const std::vector<Heat>& heats) {
  std::set<std::string> chosen;
  for (const Heat& heat : heats) {
    for (const ReportRow* row : filtered(heat, is_chosen_by_auto)) chosen.insert(row->variant);
  }
  return chosen.size() > 1;
}

Standings::Entry entry_of(const ReportRow* row, const Heat& heat, bool names_choice) {
  if (row == nullptr) return {};
  if (!time_of(row)) return {.note = row->is_sound() ? "not timed" : row->status_name()};
  const Figure tflops = ceiling_field(*row, "tflops");
  Standings::Entry entry{.ms = time_of(row),
                         .share = ceiling_field(*row, "share"),
                         .ceiling = tflops ? tflops : ceiling_field(*row, "gbps"),
                         .spread = ceiling_field(*row, "spread")};
  if (const Figure first = time_of(heat.front()); first && entry.ms)
    entry.ratio = *entry.ms / *first;
  if (counts_textbook(heat)) {
    const Figure rate = positive(member_of(row->source, "textbook_tflops"));
    entry.share = rate && tflops ? Figure(*rate / *tflops) : Figure();
  }
  Words notes;
  const auto differs = [&](auto* other) {
    return time_of(other) && way_of(*other) != way_of(*row);
  };
  if (std::ranges::any_of(heat, differs) || (names_choice && is_chosen_by_auto(row)))
    notes.push_back(way_of(*row).empty() ? "ours" : way_of(*row));
  if (row->status != Status::pass) notes.push_back(row->status_name());
  if (row->emulated) notes.emplace_back("emulated");
  if (is_among(row->warnings, "noisy")) notes.emplace_back("noisy");
  entry.note = join(notes, ", ");
  return entry;
}

std::string percent_text(Figure share) { return share ? fmt::format("{:.0f}%", 100 * *share) : ""; }

// Of the first rival against that one, over the work that both did.
void add_findings(Standings& standings, std::size_t other) {
  const std::string& first = standings.rivals.front();
  const std::string& second = standings.rivals[other];
  std::vector<double> ratios;
  std::vector<double> ceilings;
  std::vector<double> first_shares;
  std::vector<double> second_shares;
  double spread = 0;
  for (const Standings::Line& line : standings.lines) {
    const Standings::Entry& a = line.entries.front();
    const Standings::Entry& b = line.entries[other];
    if (b.ratio) ratios.push_back(*b.ratio);
    if (!a.share || !b.share || !a.ceiling || !b.ceiling) continue;
    ceilings.push_back(*a.ceiling / *b.ceiling);
    spread = std::max({spread, a.spread.value_or(0), b.spread.value_or(0)});
    first_shares.push_back(*a.share);
    second_shares.push_back(*b.share);
  }
  if (ratios.empty()) {
    standings.findings.push_back({fmt::format("{} and {} cannot be compared", first, second),
                                  "They have no timed case in common."});
    return;
  }
  const double lead = geometric_mean(ratios);
  const auto [least, most] = std::ranges::minmax(ratios);
  standings.findings.push_back(
      {std::max(lead, 1 / lead) < least_lead
           ? fmt::format("{} and {} are about equally fast", first, second)
           : fmt::format("{} is {} times as fast as {}", first, figure_text(lead), second),
       ratios.size() == 1
           ? "They have one timed case in common."
           : fmt::format("That is the geometric mean of {} cases, which range from {} to {}.",
                         ratios.size(), figure_text(least), figure_text(most))});
  if (ceilings.empty()) return;

  const double a = geometric_mean(first_shares);
  const double b = geometric_mean(second_shares);
  std::string grounds = fmt::format(
      "{0} reaches {2} of its ceiling, and {1} {3}. The ceiling of {0} is {4} times as high.",
      first, second, percent_text(a), percent_text(b), figure_text(geometric_mean(ceilings)));
  if (spread >= 0.01)
    grounds +=
        fmt::format(" Measurements of a ceiling differed by up to {}.", percent_text(spread));
  standings.findings.push_back(
      {std::max(a / b, b / a) < least_lead
           ? fmt::format("{} and {} are about equally near their ceilings", first, second)
           : fmt::format("{} is nearer its ceiling", a > b ? first : second),
       grounds});
}

}  // namespace

bool has_rivals(const RunContext& context) {
  return !context.machines.is_null() || context.devices.size() > 1;
}

Json standing_fields(const ReportRow& row) {
  Json kept = Json::object();
  for (const char* name : {"ceiling", "textbook_tflops", "device_ordinal"})
    kept[name] = member_of(row.source, name);
  return kept;
}

Standings standings_of(const std::vector<ReportRow>& rows) {
  const Heats all(rows);
  const bool is_join = !rows.empty() && !rows.front().machine.empty();
  // The devices of one sweep may only have shared its cases out.
  if (all.heats.empty() && (!is_join || all.unmatched == 0)) return {};

  const std::vector<std::size_t> order = fastest_first(all);
  const Words titles = shortened_titles(all.titles);
  const bool names_choice = has_several_choices(all.heats);
  Standings standings{.rivals = mapped(order, [&](std::size_t i) { return all.rivals[i]; })};
  for (std::size_t at = 0; at < all.heats.size(); ++at) {
    const Heat heat = mapped(order, [&](std::size_t i) { return all.heats[at][i]; });
    standings.lines.push_back({titles[at], mapped(heat, [&](const ReportRow* row) {
                                 return entry_of(row, heat, names_choice);
                               })});
  }
  for (std::size_t other = 1; other < order.size(); ++other) add_findings(standings, other);
  if (std::ranges::any_of(all.heats, counts_textbook)) {
    standings.footnotes.emplace_back(
        "Beside an external kernel, shares count three full products a step, so a kernel that does "
        "less work can exceed 100%.");
  }
  if (all.unmatched > 0) {
    standings.footnotes.push_back(
        fmt::format("Left out: {} that only one of them tried.", counted(all.unmatched, "case")));
  }
  return standings;
}

std::vector<Words> table_of(const Standings& standings) {
  std::vector<Words> rows{{"case"}};
  for (std::size_t i = 1; i < standings.rivals.size(); ++i)
    rows.front().push_back(fmt::format("{} / {}", standings.rivals[i], standings.rivals.front()));
  for (const std::string& rival : standings.rivals)
    append(rows.front(), Words{rival + " ms", "of ceiling", ""});
  for (const Standings::Line& line : standings.lines) {
    Words& cells = rows.emplace_back(Words{line.work});
    for (std::size_t i = 1; i < line.entries.size(); ++i)
      cells.push_back(figure_text(line.entries[i].ratio));
    for (const Standings::Entry& entry : line.entries)
      append(cells, Words{figure_text(entry.ms), percent_text(entry.share), entry.note});
  }
  return rows;
}

}  // namespace muonbench
