#include <map>
#include <set>

#include <boost/algorithm/string/trim_all.hpp>
#include <fmt/core.h>

#include "harness/report/context.hpp"
#include "harness/report/saved_report.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// It stands last in an id.
std::string machine_part(const std::string& name) { return "/machine=" + percent_encoded(name); }

// Undoes an earlier join, so that each of its machines can meet its like in another report.
std::vector<SavedReport> by_machine(SavedReport report) {
  std::vector<SavedReport> parts;
  std::map<std::string, std::size_t> positions;
  for (Json context : report.context.machines) {
    if (!member_of(context, "name").is_string()) continue;
    positions[context["name"]] = parts.size();
    Ending ending = report.ending;
    ending.score = record_from<Ending>(context).score;
    context.erase("name");
    context.erase("score");
    parts.push_back({record_from<RunContext>(context), {}, std::move(ending)});
  }
  if (parts.empty()) parts.push_back({report.context, {}, report.ending});
  for (ReportRow& row : report.rows) {
    SavedReport& part = parts[positions[row.machine]];
    if (row.id.ends_with(machine_part(row.machine)))
      row.id.resize(row.id.size() - machine_part(std::exchange(row.machine, "")).size());
    part.rows.push_back(std::move(row));
  }
  return parts;
}

template <class Item>
void add_new_items(std::vector<Item>& list, const std::vector<Item>& items) {
  for (const Item& item : items) {
    if (!is_among(list, item)) list.push_back(item);
  }
}

Json with_new_keys(Json object, const Json& other) {
  for (const auto& [key, value] : other.items()) {
    if (object.is_object() && other.is_object() && !object.contains(key)) object[key] = value;
  }
  return object;
}

// The first report speaks for the run, and the others add what it lacks.
void merge_heads(SavedReport& into, const SavedReport& from) {
  const bool was_gated = into.ending.gate.has_value();
  RunContext& context = into.context =
      record_from<RunContext>(with_new_keys(json_of(into.context), json_of(from.context)));
  Ending& ending = into.ending =
      record_from<Ending>(with_new_keys(json_of(into.ending), json_of(from.ending)));
  add_new_items(context.devices, from.context.devices);
  context.libraries = with_new_keys(context.libraries, from.context.libraries);
  add_new_items(ending.shards, from.ending.shards);
  ending.complete = ending.complete && from.ending.complete;
  if (was_gated && ending.gate && from.ending.gate) {
    add_new_items(ending.gate->missing, from.ending.gate->missing);
    ending.gate->passed = ending.gate->passed && from.ending.gate->passed && ending.complete;
  } else {  // one part's gate says nothing of the other's cases
    ending.gate.reset();
    context.baseline.reset();
  }
}

/// Returns how many rows it renamed.
int make_ids_unique(std::vector<ReportRow>& rows) {
  std::set<std::string> taken;
  for (const ReportRow& row : rows) taken.insert(row.id);
  std::map<std::string, std::vector<std::size_t>> earlier;
  std::vector<ReportRow> kept;
  int renamed = 0;
  for (ReportRow& row : rows) {
    const std::string id = row.id;
    std::vector<std::size_t>& alike = earlier[id];
    const auto is_copy = [&](std::size_t position) {
      row.id = kept[position].id;
      return json_of(row) == json_of(kept[position]);
    };
    if (std::ranges::any_of(alike, is_copy)) continue;
    if (!alike.empty()) {
      const std::string stem = id.substr(0, id.rfind("/instance="));
      std::string free_id = id;
      for (int n = 2; !taken.insert(free_id).second; ++n)
        free_id = fmt::format("{}/instance={}", stem, n);
      row.id = free_id;
      ++renamed;
    }
    alike.push_back(kept.size());
    kept.push_back(std::move(row));
  }
  rows = std::move(kept);
  return renamed;
}

std::string slug(const std::string& text) {
  return boost::trim_fill_copy_if(lower_case(replace_all(replace_all(text, "(R)", ""), "(TM)", "")),
                                  "-", !boost::is_alnum(std::locale::classic()));
}

// What may name a machine, the best first: its label, the model of its accelerator if it has one,
// such as "nvidia-h100-80gb-hbm3", and then all else in which hardware can differ.
std::vector<std::string> traits_of(const RunContext& context) {
  const auto is_cpu = [](const ReportedDevice& device) { return device.kind == "cpu"; };
  ReportedDevice main{.model = "machine"};
  for (const ReportedDevice& device : context.devices) {
    if (main.kind.empty() || !is_cpu(device)) main = device;
  }
  const ReportedDevice* host = first_where(context.devices, is_cpu);
  const bool is_host = main.kind.ends_with("cpu");
  return {label_of(context).empty() ? slug(main.model) : label_of(context),
          slug(main.model),
          slug(main.kind),
          slug(counted(main.processors, is_host ? "thread" : "multiprocessor")),
          host == nullptr ? "" : slug(host->model),
          host == nullptr ? "" : slug(counted(host->processors, "thread")),
          slug(bytes_text(static_cast<double>(main.cache_bytes)) + " cache")};
}

// Each takes as many of its traits as tell it from the machines that share its name so far.
std::vector<std::string> machine_names(const std::vector<SavedReport>& machines) {
  const auto traits = mapped(machines, [](const auto& one) { return traits_of(one.context); });
  std::vector<std::string> names = mapped(traits, [](const auto& own) { return own.front(); });
  for (std::size_t trait = 1; trait < traits.front().size(); ++trait) {
    std::map<std::string, std::set<std::string>> values;
    for (std::size_t i = 0; i < names.size(); ++i) values[names[i]].insert(traits[i][trait]);
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (values[names[i]].size() > 1 && !traits[i][trait].empty())
        names[i] += "-" + traits[i][trait];
    }
  }
  std::set<std::string> taken;
  for (std::string& name : names) {
    const std::string stem = name;
    for (int n = 2; !taken.insert(name).second; ++n) name = fmt::format("{}.{}", stem, n);
  }
  return names;
}

SavedReport side_by_side(std::vector<SavedReport> machines) {
  SavedReport all{machines.front().context, {}, machines.front().ending};
  Json described = Json::array();
  const std::vector<std::string> names = machine_names(machines);
  for (SavedReport& machine : machines) {
    const std::string& name = names[described.size()];
    merge_heads(all, machine);
    described.push_back(with_new_keys({{"name", name}}, json_of(machine.context)));
    if (machine.ending.score) described.back()["score"] = json_of(machine.ending)["score"];
    for (ReportRow& row : machine.rows) {
      row.id += machine_part(name);
      row.machine = name;
      all.rows.push_back(std::move(row));
    }
  }
  all.context.source.erase("label");
  all.context.machines = std::move(described);
  all.ending.score.reset();
  return all;
}

// Each is "I/N", where I counts from 1.
std::vector<std::string> missing_from(const std::vector<std::string>& shards) {
  std::set<std::int64_t> counts;
  for (const std::string& shard : shards)
    counts.insert(
        std::min<std::int64_t>(to_integer(split(shard, '/').back()).value_or(0), 1'000'000));
  const std::set<std::string> held(shards.begin(), shards.end());
  std::vector<std::string> missing;
  for (const std::int64_t count : counts) {
    for (std::int64_t part = 1; part <= count; ++part) {
      if (std::string name = fmt::format("{}/{}", part, count); !held.contains(name))
        missing.push_back(std::move(name));
    }
  }
  return missing;
}

void check_shards(Ending& ending, const Notify& note) {
  const std::vector<std::string> missing = missing_from(ending.shards);
  if (missing.empty()) return;
  constexpr std::size_t most_named = 20;
  std::vector<std::string> named(missing.begin(),
                                 missing.begin() + std::min(missing.size(), most_named));
  if (const std::vector<std::string_view> last = split(named.back(), '/');
      last.front() == last.back())
    named.back() += fmt::format(" (which is also 0/{})", last.back());
  note(fmt::format("the report is incomplete: it lacks --shard {}{}", join(named, ", "),
                   missing.size() > most_named ? " and more" : ""));
  if (ending.complete) ending.missing_shards = missing;
  ending.complete = false;
  if (ending.gate) ending.gate->passed = false;
}

}  // namespace

SavedReport join_reports(std::vector<SavedReport> reports, const Notify& note) {
  // The other reports may bring the shards that one lacks.
  for (SavedReport& report : reports) {
    if (!std::exchange(report.ending.missing_shards, {}).empty()) report.ending.complete = true;
  }
  if (reports.size() == 1) {
    check_shards(reports.front().ending, note);
    return std::move(reports.front());
  }
  std::vector<SavedReport> machines;
  for (SavedReport& report : reports) {
    for (SavedReport& part : by_machine(std::move(report))) {
      const auto home = std::ranges::find_if(machines, [&](const SavedReport& machine) {
        return label_of(machine.context) == label_of(part.context) &&
               is_same_hardware(machine.context.devices, part.context.devices);
      });
      if (home == machines.end()) {
        machines.push_back(std::move(part));
        continue;
      }
      if (home->context.commit != part.context.commit) {
        note(fmt::format("joining reports of commits {} and {}; the merged report names the first",
                         home->context.commit, part.context.commit));
      }
      merge_heads(*home, part);
      std::ranges::move(part.rows, std::back_inserter(home->rows));
    }
  }
  int renamed = 0;
  for (SavedReport& machine : machines) renamed += make_ids_unique(machine.rows);
  if (renamed > 0)
    note(
        fmt::format("{} repeated an id, and {} kept with /instance=N appended; to compare the "
                    "reports instead, name each with --label",
                    counted(renamed, "case"), renamed == 1 ? "is" : "are"));
  SavedReport all =
      machines.size() == 1 ? std::move(machines.front()) : side_by_side(std::move(machines));
  check_shards(all.ending, note);
  return all;
}

}  // namespace muonbench
