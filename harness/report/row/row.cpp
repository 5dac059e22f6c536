#include "harness/report/row/row.hpp"

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// `each_field(Tag, visit)` calls `visit(name, pointer to member)` for each field of a record.
#define VISIT(r, Record, name) visit(BOOST_PP_STRINGIZE(name), &Record::name);
#define FIELDS(Record, ...)                                                     \
  void each_field(std::type_identity<Record>, auto visit) {                     \
    BOOST_PP_SEQ_FOR_EACH(VISIT, Record, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) \
  }

FIELDS(Comparison, verdict, ratio, low, high, raw_ratio, yardstick_ratio, baseline_ms, measurements,
       problem, detail, time_skipped, accuracy_skipped, counts_compared)
FIELDS(Counts, state_bytes, peak_bytes, launches, collectives, bytes_sent)
FIELDS(ReportRow::Times, median, samples)
FIELDS(ReportRow::Accuracy, orthogonality_error, polar_error, arithmetic_error, error_ratio)
FIELDS(ReportRow::Plan, tuned)
FIELDS(ReportRow::Tensors, name, optimizer, reason, blocks, shape, dims, count, elements, time_ms,
       plan)
FIELDS(ReportRow::Memory, device_bytes, host_bytes)
FIELDS(ReportRow, id, kernel, impl, device, machine, model, recipe, dtype, coeffs, variant,
       normalize, input, tensor, shape, batch, steps, ranks, timed_calls_checked, elements,
       muon_elements, emulated, status, reason, looks_like, warnings, advice, accuracy, time_ms,
       yardstick_ms, time_ratio, adamw_ratio, tflops, gbps, state_bytes, compute_ms,
       communication_ms, bytes_sent, mpi_buffers, fingerprint, plan, breakdown, routing, memory,
       saved, against, comparison, impl_version, probe, counts, loaded_files)
FIELDS(ReportedDevice, kind, model, processors, cache_bytes)
FIELDS(RunContext::Baseline, file, commit, date, devices, threshold, floor_ms)
FIELDS(RunContext, version, commit, date, command, devices, threads, libraries, environment,
       machines, baseline)
FIELDS(Ending::Score, suite, value)
FIELDS(Ending::Gate, passed, missing)
FIELDS(Ending, complete, score, gate, shards, missing_shards)

const auto& names_of(Status /*type*/) { return status_names; }
const auto& names_of(Change /*type*/) { return change_names; }
const auto& names_of(Problem /*type*/) { return problem_names; }

template <class T>
concept Optional = requires(T value) { value.has_value(); };
template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

// A name from the file system can hold any bytes, and json_text replaces the bad ones.
std::string valid_text(const Json& json) {
  const bool is_ascii = std::ranges::all_of(json.get_ref<const std::string&>(),
                                            [](unsigned char c) { return c < 0x80; });
  return (is_ascii ? json : Json::parse(json_text(json))).get<std::string>();
}

template <class T>
bool holds_number(const Json& json) {
  if (std::same_as<T, bool>) return json.is_boolean();
  return std::is_integral_v<T> ? json.is_number_integer() : json.is_number();
}

// Whether `json` has the type of `value`, which is otherwise left as it is.
template <class T>
bool read(const Json& json, T& value) {
  if (json.is_null()) return false;
  if constexpr (std::same_as<T, Json>) {
    value = json;
  } else if constexpr (std::same_as<T, std::string>) {
    if (!json.is_string()) return false;
    value = valid_text(json);
  } else if constexpr (std::is_arithmetic_v<T>) {
    if (!holds_number<T>(json)) return false;
    value = json.get<T>();
  } else if constexpr (std::is_enum_v<T>) {
    const auto* named =
        json.is_string() ? find_row(names_of(T{}), json.get<std::string>()) : nullptr;
    if (named == nullptr) return false;
    value = named->value;
  } else if constexpr (Optional<T>) {
    if (!read(json, value.emplace())) value.reset();
  } else if constexpr (List<T>) {
    for (const Json& item : json) {
      if (!read(item, value.emplace_back())) value.pop_back();
    }
  } else {
    if (!json.is_object()) return false;
    each_field(std::type_identity<T>{},
               [&](const char* name, auto field) { read(member_of(json, name), value.*field); });
    if constexpr (requires { value.source; }) value.source = json;
  }
  return true;
}

// A record is written over what is there, and an object that was there gets only what differs.
template <class T>
void write(const T& value, Json& json) {
  if constexpr (std::same_as<T, std::string>) {
    json = value.empty() ? Json() : Json(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, Json>) {
    json = value;
  } else if constexpr (std::is_enum_v<T>) {
    json = name_of(names_of(value), value);
  } else if constexpr (Optional<T>) {
    value ? write(*value, json) : void(json = nullptr);
  } else if constexpr (List<T>) {
    json = Json::array();
    for (const auto& item : value) write(item, json.emplace_back());
  } else {
    if constexpr (requires { value.source; }) json = value.source;
    T before{};
    const bool is_new = !read(json, before);
    if (is_new) json = Json::object();
    each_field(std::type_identity<T>{}, [&](const char* name, auto field) {
      if (is_new || value.*field != before.*field) write(value.*field, json[name]);
    });
  }
}

}  // namespace

template <class Record>
Record record_from(const Json& json) {
  Record record;
  read(json, record);
  return record;
}

template <class Record>
Json json_of(const Record& record) {
  Json json;
  write(record, json);
  // The schema has these absent where they are empty.
  for (const char* name :
       {"machine", "machines", "baseline", "score", "gate", "shards", "missing_shards"}) {
    if (member_of(json, name).empty()) json.erase(name);
  }
  if (member_of(member_of(json, "comparison"), "measurements") == 0) json.erase("comparison");
  return json;
}

template ReportRow record_from(const Json&);
template RunContext record_from(const Json&);
template Ending record_from(const Json&);
template Json json_of(const ReportRow&);
template Json json_of(const RunContext&);
template Json json_of(const Ending&);

const Json& member_of(const Json& object, std::string_view name) {
  static const Json nothing;
  const auto found = object.find(name);
  return found == object.end() ? nothing : *found;
}

std::string json_text(const Json& value) {
  std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x7F; })) return text;
  // It may go to a terminal, and the escapes of what is left are JSON's own.
  return printable(replace_all(text, "\x7F", "\\u007f"));
}

}  // namespace muonbench
