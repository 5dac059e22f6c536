#include "harness/subjects/library_worker.hpp"

#include <cstdio>

#include <cblas.h>
#include <link.h>
#include <malloc.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include "harness/subjects/child_process.hpp"
#include "harness/subjects/library_case.hpp"
#include "harness/subjects/variation.hpp"
#include "harness/subjects/worker.hpp"
#include "harness/support/stopwatch.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

struct ReceivedEvent {
  json fields;
  std::vector<std::vector<float>> arrays{};

  /// The array of that number, which holds int64.
  [[nodiscard]] std::vector<Index> positions(std::size_t number) const {
    const Bytes bytes = bytes_in(arrays.at(number));
    std::vector<Index> all(bytes.size() / sizeof(Index));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(all)).begin());
    return all;
  }
};

struct ReceivedScenario {
  std::vector<ReceivedEvent> events;
  bool without_pause = false;
};

struct Reply {
  json fields = json::object();
  std::vector<float> values{};
};

class Channel {
 public:
  Channel() {
    if (in_ == nullptr || out_ == nullptr)
      throw InputError("'{}' is only for muonbench to run", library_worker_command);
  }

  /// None once the harness has closed the channel.
  std::optional<ReceivedScenario> read_scenario() {
    std::string line;
    for (int c = 0; (c = std::fgetc(in_)) != '\n'; line += static_cast<char>(c)) {
      if (c == EOF) return std::nullopt;
    }
    const json message = json::parse(line);
    ReceivedScenario scenario{{}, message.at("without_pause")};
    for (const json& fields : message.at("events")) {
      ReceivedEvent& event = scenario.events.emplace_back(ReceivedEvent{fields});
      for (const std::size_t bytes : fields.value("sizes", std::vector<std::size_t>())) {
        std::vector<float>& array = event.arrays.emplace_back(bytes / sizeof(float));
        if (bytes > 0 && std::fread(array.data(), bytes, 1, in_) != 1) return std::nullopt;
      }
    }
    return scenario;
  }
  void send(Reply reply) {
    reply.fields["values"] = reply.values.size();
    const std::string line =
        reply.fields.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
    // What the library printed goes first, in case this process is killed.
    static_cast<void>(std::fflush(stdout));
    static_cast<void>(std::fputs(line.c_str(), out_));
    if (!reply.values.empty())
      static_cast<void>(std::fwrite(reply.values.data(), sizeof(float), reply.values.size(), out_));
    static_cast<void>(std::fflush(out_));
  }

 private:
  std::FILE* in_ = fdopen(ChildProcess::channel, "r");
  std::FILE* out_ = fdopen(ChildProcess::channel, "w");
};

void mark() {
  if (write(ChildProcess::marks, ".", 1) != 1)
    throw std::runtime_error("the library closed a file descriptor of the worker's");
}

// It is free to leave again, and so are any threads that it starts.
void move_to(int core) {
  cpu_set_t allowed{};
  cpu_set_t one{};
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET(core, &allowed))
    return;
  CPU_SET(core, &one);
  sched_setaffinity(0, sizeof one, &one);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

double time_run(LibraryCase& prepared, bool timed, bool marks) {
  Device& device = prepared.device();
  const bool is_host = device.info().is_host;
  const auto wait_for_all_streams = [&] {
    if (!is_host) device.release_threads();
  };
  double seconds = 0;
  wait_for_all_streams();
  if (!is_host && !timed) prepared.run();
  if (marks) mark();
  if (is_host || timed) seconds = device.time([&] { prepared.run(); });
  wait_for_all_streams();
  if (marks) mark();
  return seconds;
}

using HeldInput = std::shared_ptr<const std::vector<std::vector<float>>>;

/// A case, and the pass that it is in.
class Player {
 public:
  Player(const Library& library, Devices& devices, const json& fields, HeldInput input)
      : case_(library, devices, fields), input_(std::move(input)) {}

  Reply play(const ReceivedEvent& event) {
    const json& fields = event.fields;
    const std::string what = fields.at("do");
    const Work run = [&] { case_.run(); };
    if (what == "step") return step(fields);
    if (what == "result") return {.values = case_.result().read()};
    if (what == "yardstick")
      return {{{"seconds", case_.time_yardstick(fields.at("cold") ? Cache::cold : Cache::warm)}}};
    if (what == "burst")
      return {{{"seconds", case_.device().time(repeated(run, fields.at("calls")))}}};
    if (what == "start") start(event);
    if (what == "profile") case_.device().profile(fields.at("name"), run);
    return {};
  }

 private:
  const std::vector<float>& array(std::size_t number) {
    return variation_ ? varied_ = variation_->of(input_->at(number)) : input_->at(number);
  }

  void start(const ReceivedEvent& event) {
    positions_ = event.positions(0);
    variation_.reset();
    if (event.fields.contains("unit")) {
      variation_ = {event.fields.at("unit").get<std::array<Index, 3>>()};
      for (std::size_t i = 1; Variation::Side& side : variation_->sides) {
        side = {event.positions(i), event.arrays.at(i + 1)};
        i += 2;
      }
    }
    const bool is_optimizer = input_->size() > 1;
    if (is_optimizer)
      case_.restart(array(0));
    else if (!variation_)
      case_.result().fill(poison_byte);
  }

  Reply step(const json& fields) {
    move_to(fields.value("core", -1));
    const bool is_watched = fields.value("watched", false);
    const std::vector<float>& source = array(fields.at("source"));
    case_.source().load(source);
    if (fields.value("cold", false)) case_.device().flush_cache();

    const BusyWatch watch;
    Reply reply{{{"seconds", time_run(case_, fields.value("timed", false), !is_watched)}}};
    const std::optional<double> busy = watch.seconds();
    reply.values = positions_.empty() ? case_.result().read() : case_.capture(positions_);
    if (busy) reply.fields["busy_seconds"] = *busy;
    if (is_watched && case_.wrote_outside())
      reply.fields["fault"] = "the kernel wrote outside its output";
    if (is_watched) reply.fields["overwrote_input"] = !case_.source().holds(source);
    return reply;
  }

  LibraryCase case_;
  HeldInput input_;
  std::vector<Index> positions_;
  std::optional<Variation> variation_;
  std::vector<float> varied_;
};

// Those of this process that are not the system's.
std::vector<std::string> loaded_libraries() {
  std::vector<std::string> files;
  const auto add = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    const std::string_view file = library->dlpi_name;
    if (file.find('/') != std::string_view::npos && !file.starts_with("/lib") &&
        !file.starts_with("/usr/lib"))
      static_cast<std::vector<std::string>*>(list)->emplace_back(file);
    return 0;
  };
  dl_iterate_phdr(add, &files);
  return files;
}

class Session {
 public:
  explicit Session(const std::filesystem::path& path) : library_(path) {}

  Reply play(ReceivedEvent& event) {
    const std::string what = event.fields.at("do");
    if (what == "hold") {
      input_ = std::make_shared<std::vector<std::vector<float>>>(std::move(event.arrays));
      return {};
    }
    if (what == "loaded") return {{{"files", loaded_libraries()}}};
    if (what == "prepare") {
      players_.try_emplace(++last_number_, library_, devices_, event.fields, input_);
      return {{{"case", last_number_}}};
    }
    const int number = event.fields.at("case");
    if (what != "release") return players_.at(number).play(event);
    players_.erase(number);
    malloc_trim(0);  // so that the next round is on other pages, of which some are slower
    return {};
  }

 private:
  Library library_;
  Devices devices_;
  HeldInput input_;
  std::map<int, Player> players_;
  int last_number_ = 0;
};

Reply or_refusal(const std::function<Reply()>& work) {
  const auto refusal = [](const char* kind, const std::string& cause) {
    return Reply{{{kind, cause}}};
  };
  try {
    return work();
  } catch (const InputError& error) {
    return refusal("bad_input", error.what());
  } catch (const Unsupported& error) {
    return refusal("unsupported", error.what());
  } catch (const OutOfDeviceMemory& error) {
    return refusal("unsupported", fmt::format("it did not fit in memory ({})", error.what()));
  } catch (const std::exception& error) {
    return refusal("error", error.what());
  }
}

}  // namespace

void serve_library(int threads, const std::filesystem::path& path) {
  openblas_set_num_threads(threads);
  omp_set_num_threads(threads);
  Channel channel;
  std::unique_ptr<Session> session;
  channel.send(or_refusal([&] {
    session = std::make_unique<Session>(path);
    return Reply{};
  }));
  if (!session) return;
  while (std::optional<ReceivedScenario> scenario = channel.read_scenario()) {
    std::vector<Reply> waiting;
    for (ReceivedEvent& event : scenario->events) {
      waiting.push_back(or_refusal([&] { return session->play(event); }));
      const bool is_last = is_refusal(waiting.back().fields) || &event == &scenario->events.back();
      if (scenario->without_pause && !is_last) continue;
      for (Reply& reply : std::exchange(waiting, {})) channel.send(std::move(reply));
      if (is_last) break;
    }
  }
}

}  // namespace muonbench
