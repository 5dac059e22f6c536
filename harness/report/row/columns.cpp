#include "harness/report/row/columns.hpp"

#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "harness/measure/statistics.hpp"
#include "harness/sweep/options.hpp"

namespace muonbench {
namespace {

using Maybe = std::optional<double>;

Json json(double value) { return std::isfinite(value) ? Json(value) : Json(); }
Json json(const Maybe& value) { return value ? json(*value) : Json(); }
Json text(const std::string& value) { return value.empty() ? Json() : Json(value); }

bool matrix(const Result& r) { return !r.workload.is_memory_bound(); }
bool model(const Result& r) { return r.c.input->model != nullptr; }

// Null for a case that has no Newton-Schulz.
Json axis(const Result& r, const char* name) {
  return member_of(json_object<Json>(r.c.recurrence_axes()), name);
}

// A model has one where all of its shapes do.
Json variant(const Result& r) {
  std::set<Variant> variants;
  for (const Case& blocks : recurrences_of(r.c)) variants.insert(blocks.newton_schulz().variant);
  return variants.size() == 1 ? Json(name_of(variant_names, *variants.begin())) : Json();
}

Json state_bytes(const Result& r) {
  const double bytes = r.workload.state_bytes;
  return !r.c.state().empty() && bytes < 0x1p63 ? Json(std::llround(bytes)) : Json();
}

Json statistic(const std::vector<double>& samples, double Summary::* which) {
  return samples.empty() ? Json() : json(summarise(samples).*which);
}
Json list(const std::vector<double>& values) {
  Json all;
  for (const double value : values) all.push_back(json(value));
  return all;
}

Maybe rate(const Result& r, const Maybe& amount, double unit) {
  if (!amount || r.samples_ms.empty()) return std::nullopt;
  return *amount / (summarise(r.samples_ms).median / 1e3) / unit;
}
Maybe tflops(const Result& r) { return rate(r, r.flops, 1e12); }
// What an unknown formula has to read and write is unknown too.
Maybe gbps(const Result& r) {
  return r.c.job.has_formula() ? rate(r, r.workload.bytes, 1e9) : Maybe();
}
Json ceiling_share(const Result& r) {
  const Maybe achieved = matrix(r) ? tflops(r) : gbps(r);
  return achieved && r.ceiling ? json(*achieved / *r.ceiling / r.c.partition.ranks) : Json();
}

Json time_spent(const Result& r, bool communicating) {
  if (r.samples_ms.empty() || r.communication.shares.empty()) return {};
  const double share = summarise(r.communication.shares).median;
  return summarise(r.samples_ms).median * (communicating ? share : 1 - share);
}

Json planned(const Result& r, Role role, int ProductPlan::* choice) {
  return r.plan && r.plan->of(role).bands > 0 ? Json(r.plan->of(role).*choice) : Json();
}
Json planned_products(const Result& r, Role role) {
  if (!r.plan || r.plan->of(role).bands == 0) return {};
  return name_of(products_names, r.plan->of(role).products);
}
Json candidates(const Result& r) {
  constexpr std::array role_names{"gram", "polynomial", "commuting", "update"};
  static_assert(role_names.size() == all_roles.size());
  Json all;
  for (const auto& [role, result, depth, plan, seconds] : r.candidates) {
    all.push_back({{"role", role ? role_names.at(static_cast<std::size_t>(*role)) : "all"},
                   {"size", {result.batch, result.rows, result.cols, depth}},
                   {"products", name_of(products_names, plan.products)},
                   {"bands", plan.bands},
                   {"algorithm", plan.algorithm},
                   {"time_ms", seconds ? Json(*seconds * 1e3) : Json()}});
  }
  return all;
}
Json phase(const Result& r, double PhaseTimes::* which) {
  return r.phases ? json((*r.phases).*which) : Json();
}

// A shape that was dealt over several groups is one entry.
bool is_same_entry(const Case& a, const Case& b) {
  return a.kernel_name() == b.kernel_name() &&
         (a.muon_elements() == 0 ||
          (a.shape().rows == b.shape().rows && a.shape().cols == b.shape().cols));
}

Json entry_for(const Result& whole, const PartResult& part) {
  const Case& c = part.c;
  const Json row = to_row({.c = c, .plan = part.plan, .tuned = whole.tuned}).source;
  return {{"optimizer", c.kernel_name()},
          {"shape", c.muon_elements() > 0 ? row["shape"] : Json()},
          {"count", 0},
          {"elements", 0},
          {"variant", row["variant"]},
          {"time_ms", part.time_ms ? Json(0.0) : Json()},
          {"plan", row["plan"]}};
}

Json breakdown_of(const Result& result) {
  const RoutedModel* model = result.c.input->model.get();
  if (model == nullptr || result.parts.empty()) return {};
  Json entries = Json::array();
  for (const Case* last = nullptr; const PartResult& part : result.parts) {
    if (last == nullptr || !is_same_entry(*last, part.c))
      entries.push_back(entry_for(result, part));
    last = &part.c;
    Json& entry = entries.back();
    entry["elements"] = entry["elements"].get<Index>() + part.c.shape().elements();
    entry["count"] = entry["count"].get<Index>() + part.c.shape().batch;
    if (part.time_ms) entry["time_ms"] = entry["time_ms"].get<double>() + *part.time_ms;
  }
  if (entries.back()["shape"].is_null()) {
    Index tensors = 0;
    for (const Route& route : model->routes)
      tensors += route.why_not_muon.empty() && matrix(result) ? 0 : route.count;
    entries.back()["count"] = tensors;
  }
  return entries;
}

Json routing_of(const Result& result) {
  const Case& c = result.c;
  if (!model(result) || !matrix(result)) return {};
  Json entries = Json::array();
  for (const Route& route : c.input->model->routes) {
    const bool is_muon = route.why_not_muon.empty();
    entries.push_back({{"name", route.name},
                       {"dims", route.dims},
                       {"count", route.count},
                       {"optimizer", is_muon ? c.kernel_name() : c.as_fallback().kernel_name()},
                       {"reason", is_muon ? Json() : Json(route.why_not_muon)},
                       {"blocks", route.blocks.empty() ? Json() : Json(route.blocks)}});
  }
  return entries;
}

// clang-format off
#define VALUE(expression) [](const Result& r) -> Json { return expression; }
#define IF_MATRIX(expression) VALUE(matrix(r) ? Json(expression) : Json())
#define ACCURACY(measure) {"accuracy", #measure, VALUE(json(r.verdict.accuracy.measure))}
#define COUNT(name) {"counts", #name, VALUE(r.counts.name ? Json(*r.counts.name) : Json())}
#define TIMES(group, member) \
  {group, "median", VALUE(statistic(r.member, &Summary::median))}, \
  {group, "min", VALUE(statistic(r.member, &Summary::min))}, \
  {group, "q1", VALUE(statistic(r.member, &Summary::q1))}, \
  {group, "q3", VALUE(statistic(r.member, &Summary::q3))}, \
  {group, "samples", VALUE(list(r.member))}
#define PRODUCT_PLAN(role) \
  {"plan", #role "_bands", VALUE(planned(r, Role::role, &ProductPlan::bands))}, \
  {"plan", #role "_algorithm", VALUE(planned(r, Role::role, &ProductPlan::algorithm))}
#define PRODUCTS(role) {"plan", #role "_products", VALUE(planned_products(r, Role::role))}

const auto table = std::to_array<Column>({
  {"", "id", VALUE(r.c.id)},
  {"", "kernel", VALUE(r.c.kernel_name())},
  {"", "impl", VALUE(r.c.implementation->name)},
  {"", "impl_version", VALUE(text(r.implementation_version))},
  {"", "device", VALUE(r.c.device.kind)},
  {"", "device_ordinal", VALUE(r.c.device.ordinal)},
  {"", "shape", VALUE(model(r) ? Json() : Json::array({r.c.shape().rows, r.c.shape().cols}))},
  {"", "batch", VALUE(model(r) ? Json() : Json(r.c.shape().batch))},
  {"", "elements", VALUE(r.c.shape().elements())},
  {"", "model", VALUE(model(r) ? Json(r.c.input->model->name) : Json())},
  {"", "muon_elements", VALUE(model(r) || r.c.muon_elements() > 0 ? Json(r.c.muon_elements()) : Json())},
  {"", "state_bytes", VALUE(state_bytes(r))},
  {"", "recipe", VALUE(text(r.c.settings->recipe))},
  {"", "dtype", VALUE(name_of(precision_names, r.c.dtype))},
  {"", "emulated", VALUE(r.emulated)},
  {"", "coeffs", VALUE(axis(r, "coeffs"))},
  {"", "steps", VALUE(axis(r, "steps"))},
  {"", "variant", VALUE(variant(r))},
  {"", "normalize", VALUE(axis(r, "normalize"))},
  {"", "input", VALUE(r.c.input->name())},
  {"", "tensor", VALUE(text(r.c.input->tensor().value_or("")))},
  {"", "seed", VALUE(r.c.settings->seed)},
  {"", "iterations", VALUE(r.c.input->iterations > 0 ? Json(r.c.input->iterations) : Json())},
  {"", "status", VALUE(name_of(status_names, r.verdict.status))},
  {"", "reason", VALUE(text(r.verdict.reason))},
  {"", "looks_like", VALUE(text(r.verdict.looks_like))},
  {"", "warnings", VALUE(mapped(r.verdict.warnings, &Warning::word))},
  {"", "advice", VALUE(mapped(r.verdict.warnings, &Warning::advice))},
  ACCURACY(orthogonality_error), ACCURACY(polar_error), ACCURACY(method_error),
  ACCURACY(arithmetic_error), ACCURACY(error_ratio), ACCURACY(alignment),
  ACCURACY(sigma_min), ACCURACY(sigma_max),
  {"by_step", "polar_error", VALUE(list(r.verdict.by_step.polar_error))},
  {"by_step", "method_error", VALUE(list(r.verdict.by_step.method_error))},
  {"", "verified_matrices", IF_MATRIX(r.verdict.verified_matrices)},
  TIMES("time_ms", samples_ms),
  TIMES("yardstick_ms", yardstick_ms),
  {"", "time_ratio", VALUE(json(r.time_ratio))},
  {"", "adamw_ratio", VALUE(json(r.adamw_ratio))},
  {"", "groups", VALUE(model(r) && r.groups > 0 ? Json(r.groups) : Json())},
  {"", "breakdown", VALUE(breakdown_of(r))},
  {"", "routing", VALUE(routing_of(r))},
  {"", "ranks", VALUE(std::max(r.c.partition.ranks, r.c.layout.ranks))},
  {"", "parallel", VALUE(name_of(parallel_names, r.c.partition.mode))},
  {"", "partition_dim", VALUE(r.c.is_parallel() ? Json(r.c.partition.dim) : Json())},
  {"", "rank", VALUE(r.rank ? Json(*r.rank) : Json())},
  {"", "compute_ms", VALUE(time_spent(r, false))},
  {"", "communication_ms", VALUE(time_spent(r, true))},
  {"", "bytes_sent", VALUE(r.communication.buffers.empty() ? Json() : Json(std::llround(r.communication.bytes)))},
  {"", "mpi_buffers", VALUE(text(r.communication.buffers))},
  {"", "tflops", VALUE(json(tflops(r)))},
  {"", "textbook_tflops", VALUE(json(rate(r, r.workload.textbook_flops, 1e12)))},
  {"", "gbps", VALUE(json(gbps(r)))},
  {"ceiling", "share", VALUE(ceiling_share(r))},
  {"ceiling", "tflops", IF_MATRIX(json(r.ceiling))},
  {"ceiling", "gbps", VALUE(matrix(r) ? Json() : json(r.ceiling))},
  {"phase_ms", "normalise", VALUE(phase(r, &PhaseTimes::normalise))},
  {"phase_ms", "gram", VALUE(phase(r, &PhaseTimes::gram))},
  {"phase_ms", "polynomial", VALUE(phase(r, &PhaseTimes::polynomial))},
  {"phase_ms", "update", VALUE(phase(r, &PhaseTimes::update))},
  {"sensors", "sm_clock_mhz", VALUE(json(r.sensors.clock_mhz))},
  {"sensors", "power_watts", VALUE(json(r.sensors.power_watts))},
  {"sensors", "joules_per_call", VALUE(json(r.sensors.energy_joules))},
  {"sensors", "temperature_celsius", VALUE(json(r.sensors.temperature_celsius))},
  {"plan", "tuned", VALUE(r.plan ? Json(r.tuned) : Json())},
  {"plan", "group", VALUE(r.plan ? Json(r.plan->group) : Json())},
  PRODUCT_PLAN(gram), PRODUCT_PLAN(polynomial), PRODUCT_PLAN(commuting), PRODUCT_PLAN(update),
  {"memory", "device_bytes", VALUE(json(std::round(r.memory.device_bytes)))},
  {"memory", "host_bytes", VALUE(json(std::round(r.memory.host_bytes)))},
  {"saved", "input", VALUE(text(r.saved.input))},
  {"saved", "output", VALUE(text(r.saved.output))},
  {"saved", "grads", VALUE(text(r.saved.grads))},
  // New columns go at the end, so that the others keep their places in a CSV file.
  PRODUCTS(gram), PRODUCTS(polynomial), PRODUCTS(commuting), PRODUCTS(update),
  {"", "fingerprint", VALUE(text(r.fingerprint))},
  {"", "timed_calls_checked", VALUE(r.timed_calls_checked ? Json(*r.timed_calls_checked) : Json())},
  {"", "against", VALUE(r.against ? to_row(*r.against).source : Json())},
  {"", "probe", VALUE(text(r.c.settings->probe))},
  {"", "run_command", VALUE(text(r.c.settings->run_command))},
  {"response", "input", VALUE(list(r.verdict.response.input))},
  {"response", "exact", VALUE(list(r.verdict.response.exact))},
  {"response", "measured", VALUE(list(r.verdict.response.measured))},
  {"response", "lr", VALUE(json(r.verdict.response.lr))},
  {"response", "weight_decay", VALUE(json(r.verdict.response.weight_decay))},
  {"", "candidates", VALUE(candidates(r))},
  {"", "settings", VALUE(json_object<Json>(changed_settings(r.c)))},
  COUNT(state_bytes), COUNT(peak_bytes), COUNT(launches), COUNT(collectives), COUNT(bytes_sent),
  {"", "placement", VALUE(r.c.layout.ranks > 0 ? Json(r.c.layout.placement_name()) : Json())},
  {"", "loaded_files", VALUE(r.loaded_files.empty() ? Json() : Json(r.loaded_files))},
  {"ceiling", "spread", VALUE(json(r.ceiling_spread))},
});
// clang-format on

}  // namespace

std::string Column::flat_name() const {
  return group.empty() || group == "accuracy" ? std::string(name)
                                              : std::string(group) + "_" + std::string(name);
}

const Json& Column::in(const Json& row) const {
  return member_of(group.empty() ? row : member_of(row, group), name);
}

std::span<const Column> columns() { return table; }

ReportRow to_row(const Result& result) {
  Json row = Json::object();
  for (const Column& column : table) {
    (column.group.empty() ? row : row[std::string(column.group)])[std::string(column.name)] =
        column.value(result);
  }
  // A group that has nothing to say is null as a whole.
  for (const auto& [name, value] : row.items()) {
    const bool was_measured = name == "accuracy" && result.verdict.judged;
    if (value.is_object() && !was_measured && std::ranges::all_of(value, &Json::is_null))
      value = nullptr;
  }
  return record_from<ReportRow>(row);
}

}  // namespace muonbench
