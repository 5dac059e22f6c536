#include <nlohmann/json.hpp>

#include "harness/report/row/columns.hpp"

namespace muonbench {
namespace {

// A shape that was dealt over several groups is one entry.
bool is_same_entry(const Case& a, const Case& b) {
  if (a.kernel_name() != b.kernel_name()) return false;
  return !a.is_matrix_optimizer() ||
         (a.shape().rows == b.shape().rows && a.shape().cols == b.shape().cols);
}

Json entry_for(const Result& whole, const PartResult& part) {
  const Case& c = part.c;
  const bool is_muon = c.is_matrix_optimizer();
  const Json row = to_row({.c = c, .plan = part.plan, .tuned = whole.tuned}).source;
  return {{"optimizer", c.kernel_name()},
          {"shape", is_muon ? row["shape"] : Json()},
          {"count", 0},
          {"elements", 0},
          {"variant", row["variant"]},
          {"time_ms", part.time_ms ? Json(0.0) : Json()},
          {"plan", row["plan"]}};
}

}  // namespace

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
      tensors += route.why_not_muon.empty() && result.c.is_matrix_optimizer() ? 0 : route.count;
    entries.back()["count"] = tensors;
  }
  return entries;
}

Json routing_of(const Result& result) {
  const Case& c = result.c;
  if (!c.input->model || !c.is_matrix_optimizer()) return {};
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

}  // namespace muonbench
