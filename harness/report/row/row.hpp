#pragma once

#include <optional>

#include <nlohmann/json.hpp>

#include "harness/judge/verdict.hpp"
#include "harness/subjects/counts.hpp"

// A report is a context, a row for each case, and an ending. Each has typed members for the fields
// that the program reads back, and keeps all its fields in `source`, so that a report of another
// release passes through whole. A field that is absent, or of another type, reads as empty.
// results/schema.json says what each one means.

namespace muonbench {

inline constexpr int schema_version = 1;

using Json = nlohmann::ordered_json;
using Figure = std::optional<double>;

enum class Change : std::uint8_t { faster, same, slower, unclear };
inline constexpr auto change_names = std::to_array<Named<Change>>({{"faster", Change::faster},
                                                                   {"same", Change::same},
                                                                   {"slower", Change::slower},
                                                                   {"unclear", Change::unclear}});

/// Why a case, or a whole command, does not get exit 0. See outcome.hpp.
enum class Problem : std::uint8_t {
  wrong,
  less_accurate,
  error,
  missing,
  slower,
  costlier,
  unclear,
  unverified
};
inline constexpr auto problem_names =
    std::to_array<Named<Problem>>({{"wrong", Problem::wrong},
                                   {"less_accurate", Problem::less_accurate},
                                   {"error", Problem::error},
                                   {"missing", Problem::missing},
                                   {"slower", Problem::slower},
                                   {"costlier", Problem::costlier},
                                   {"unclear", Problem::unclear},
                                   {"unverified", Problem::unverified}});

// The reasons by which a stored row shows the mode of its run.
inline constexpr std::string_view dry_run_reason = "dry run";
inline constexpr std::string_view no_verify_reason = "not verified, as asked";

/// The warning on a row whose timing was cut short.
inline constexpr std::string_view interrupted_warning = "interrupted";
/// On a row that is `unverified` only since its formula is not one that a run could judge.
inline constexpr std::string_view no_formula_warning = "formula_not_judged";
/// On the row of a class that takes only a model's matrices.
inline constexpr std::string_view left_out_warning = "tensors_left_out";
/// On a row that should have counts, and has none.
inline constexpr std::string_view not_counted_warning = "not_counted";

/// One row against the baseline's.
struct Comparison {
  std::optional<Change> verdict;
  Figure ratio, low, high, raw_ratio, yardstick_ratio, baseline_ms;
  Index measurements = 0;  ///< none where there was no baseline
  std::optional<Problem> problem;
  std::string detail;
  bool time_skipped = false;      ///< a side has no time, though the case ran
  bool accuracy_skipped = false;  ///< likewise
  bool counts_compared = false;
  bool operator==(const Comparison&) const = default;
};

struct ReportRow {
  struct Times {
    Figure median;
    std::vector<double> samples;
    bool operator==(const Times&) const = default;
  };
  struct Accuracy {
    Figure orthogonality_error, polar_error, arithmetic_error, error_ratio;
    Json source;  ///< null if the result was not judged
    bool operator==(const Accuracy&) const = default;
  };
  struct Plan {
    bool tuned = false;
    Json source;
    bool operator==(const Plan&) const = default;
  };
  /// An entry of a model's `breakdown` or `routing`.
  struct Tensors {
    std::string name, optimizer, reason, blocks;
    std::vector<Index> shape, dims;
    Index count = 0, elements = 0;
    Figure time_ms;
    Plan plan;
    bool operator==(const Tensors&) const = default;
  };
  struct Memory {
    Figure device_bytes, host_bytes;
    bool operator==(const Memory&) const = default;
  };

  std::string id, kernel, impl, impl_version, device, machine, model, recipe, dtype, coeffs,
      variant, normalize, input, tensor, probe;
  std::vector<Index> shape;
  std::optional<Index> batch, steps, ranks, timed_calls_checked;
  Index elements = 0, muon_elements = 0;
  bool emulated = false;

  Status status = Status::error;  ///< also for a word that this release does not know
  std::string reason, looks_like;
  std::vector<std::string> warnings, advice;
  Accuracy accuracy;

  Times time_ms, yardstick_ms;
  Figure time_ratio, adamw_ratio, tflops, gbps, state_bytes, compute_ms, communication_ms,
      bytes_sent;
  Counts counts;
  std::string mpi_buffers, fingerprint;
  std::vector<std::string> loaded_files;
  Plan plan;
  std::vector<Tensors> breakdown, routing;
  Memory memory;
  Json saved;
  Json against;  ///< a row of its own
  Comparison comparison;
  Json source;

  [[nodiscard]] bool is_wrong() const {
    return status == Status::fail || status == Status::diverged || status == Status::useless;
  }
  [[nodiscard]] bool is_sound() const {
    return status == Status::pass || status == Status::unverified;
  }
  [[nodiscard]] bool has_run() const { return is_sound() || is_wrong(); }
  [[nodiscard]] bool is_dry_run() const {
    return status == Status::skipped && reason == dry_run_reason;
  }
  [[nodiscard]] std::string status_name() const { return name_of(status_names, status); }
};

struct ReportedDevice {
  std::string kind, model;
  Index processors = 0, cache_bytes = 0;
  Json source;
  bool operator==(const ReportedDevice&) const = default;
};

/// What a report says of the run as a whole.
struct RunContext {
  struct Baseline {
    std::string file, commit, date;
    std::vector<ReportedDevice> devices;
    Figure threshold, floor_ms;  ///< none on other hardware, where times get no verdict
    bool operator==(const Baseline&) const = default;
  };

  std::string version, commit, date;
  std::vector<std::string> command;
  std::vector<ReportedDevice> devices;
  Index threads = 0;
  Json libraries, environment, machines;
  std::optional<Baseline> baseline;
  Json source;
};

struct Ending {
  struct Score {
    std::string suite;
    double value = 0;
    bool operator==(const Score&) const = default;
  };
  struct Gate {
    bool passed = false;
    std::vector<std::string> missing;
    bool operator==(const Gate&) const = default;
  };

  bool complete = false;
  std::optional<Score> score;
  std::optional<Gate> gate;
  std::vector<std::string> shards;  ///< the parts of --shard that it holds whole, such as "2/8"
  std::vector<std::string> missing_shards;  ///< where only these keep it from being complete
  Json source;
};

/// For a ReportRow, a RunContext or an Ending.
template <class Record>
Record record_from(const Json& json);
/// Its `source`, with the members that have changed since.
template <class Record>
Json json_of(const Record& record);

/// Null where there is no such member, or no object.
const Json& member_of(const Json& object, std::string_view name);
/// On one line. Bytes that are not UTF-8, as in a file's name, are replaced.
std::string json_text(const Json& value);

}  // namespace muonbench
