#include "harness/gate/count_change.hpp"

#include <fmt/core.h>

#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

std::string_view library_of(const ReportRow& row) {
  return std::string_view(row.impl_version).substr(0, row.impl_version.find(' '));
}

}  // namespace

CountChange compare_counts(const ReportRow& base, const ReportRow& now, const Allowed& allowed) {
  // Each library and each kind of device has its own operations, and its own temporary arrays.
  const bool is_alike = base.device == now.device && library_of(base) == library_of(now);
  CountChange change;
  std::vector<std::string> texts;
  std::vector<std::string> refused;
  std::vector<std::string> lost;
  for (const auto& [name, count] : count_names) {
    const Counts::Count was = base.counts.*count;
    const Counts::Count is = now.counts.*count;
    if (!was || (!is_alike && (count == &Counts::launches || count == &Counts::peak_bytes)))
      continue;
    if (!is) {
      if (is_alike && is_among(now.warnings, not_counted_warning)) lost.emplace_back(name);
      continue;
    }
    change.is_compared = true;
    if (*is == *was) continue;
    texts.push_back(
        fmt::format("{} {} from {} to {}", name, *is > *was ? "rose" : "fell", *was, *is));
    if (*is > *was && !is_among(allowed.costlier, name)) refused.emplace_back(name);
  }
  change.text = join(texts, ", ");
  if (!texts.empty() && (base.impl_version != now.impl_version || base.device != now.device))
    change.text += fmt::format(" (the baseline ran {} on {}, and this ran {} on {})",
                               base.impl_version, base.device, now.impl_version, now.device);
  if (!refused.empty()) {
    change.problem = Problem::costlier;
    change.text += fmt::format("; pass --allow-costlier {} to accept that", join(refused, ","));
  } else if (!lost.empty() && !allowed.unverified) {
    change.problem = Problem::unverified;
    change.text = "the baseline has " + join(lost, ", ") + ", which could not be counted now";
  }
  return change;
}

}  // namespace muonbench
