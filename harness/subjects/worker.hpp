#pragma once

#include <optional>

#include <nlohmann/json.hpp>

#include "harness/inputs/input.hpp"
#include "harness/subjects/child_process.hpp"
#include "harness/subjects/python_program.hpp"
#include "harness/subjects/subject.hpp"
#include "harness/sweep/implementation.hpp"

// Another's kernel runs in a process of its own: the Python package's _worker, or
// library_worker.cpp. It plays a scenario, which is a list of events, and returns arrays. It knows
// nothing of probes, of verdicts, or of which calls count.
//
// A scenario is a line of JSON with its "events", and then the raw arrays of each event, whose byte
// counts are that event's "sizes". Each event gets an answer: a line of JSON, and then as many fp32
// values as its "values" says. An answer with "error", "unsupported" or "bad_input" is a refusal,
// and ends the scenario. After an error the process is ended too, unless the answer has
// "can_go_on". The very first answer says that the kernel loaded.
//
// An event's "do" says what it is:
//
//   signature  gives the parameters of a Python function, or the names of a class or factory
//   kind       says whether an oracle "is_optimizer"
//   mapping    gives how that class takes the settings of a "kernel", and its defaults for them
//   hold       keeps its arrays as the input of the cases that follow: the matrices, or the first
//              parameters and then each gradient. Each repeats to fill a case's shape
//   prepare    sets a case up, and gives the "case" number that the events below have
//   start      begins a pass, from an optimizer's first parameters and empty state. Its arrays are
//              the positions of the result to capture (int64; none means all) and, unless this is
//              the pass that is verified, a Variation of the input's first "unit"
//   step       makes one call, on the input's array number "source". "core" moves the thread there,
//              "cold" flushes the cache, and "watched" looks for writes to the wrong places. It
//              gives the captured values, the "seconds", and any "busy_seconds" (see BusyWatch),
//              "fault" and "overwrote_input". Unless it is watched, two marks enclose the call or,
//              on a GPU and if it is not "timed", the wait for all streams after the call
//   result     gives the whole result of the last call
//   yardstick  gives the seconds of a read of a library's arrays
//   loaded     gives the "files" of the code that the kernel has loaded, if they can be known
//   burst, profile, release
//
// These need no kernel, but an array "library" and its "device", and may have a "precision":
//
//   describe   gives the device's "model", sizes and "libraries"
//   multiply   gives left * right^T, for its two arrays of that "shape"
//   time       gives the "seconds" of a plain product or copy that runs so many "times"
//   forget     frees the arrays of those
//
// harness/run/training.hpp has the events for an optimizer class with many tensors, and
// meter.hpp those that count what a step costs.
//
// A Python worker can be several ranks under torch.distributed. All of them play each event before
// any gets the next. The answer is rank 0's, with every rank's fields as its "ranks". If the event
// has "each_rank", its values are those of all ranks in turn. An error names the ranks that raised,
// died or hung, and "is_fatal" unless all of them raised. They hang if none has anything to run for
// a twentieth of the time-out. Their event "team" says whether each "has_gpus" of its own.

namespace muonbench {

struct WorkerOptions {
  /// The number of ranks that torchrun provides, if each has a RankHost. Others are forked here.
  int launched_ranks = 0;
  /// No step takes long, so a rank that computes for a tenth of the time-out hangs too.
  bool has_small_steps = false;
  std::string interpreter{};     ///< empty if the user names none
  double timeout_seconds = 300;  ///< for one event; compiling can take minutes
  /// Modules, or files by their absolute paths, to import before a Python kernel.
  std::vector<std::string> preloaded{};
};

template <class Array>
Bytes bytes_in(const Array& array) {
  return std::as_bytes(std::span(array));
}

[[nodiscard]] bool is_refusal(const nlohmann::json& answer);

/// The process of one implementation. It starts when first asked, and again after an error.
class Worker : boost::noncopyable {
 public:
  struct Event {
    nlohmann::json fields;
    std::vector<Bytes> arrays{};
  };
  struct Scenario {
    std::vector<Event> events{};
    /// The answers wait until the end, so that the worker does not sleep between two calls.
    bool without_pause = false;
  };
  struct Answer {
    nlohmann::json fields;
    std::vector<float> values;
  };
  /// Something that went wrong in the kernel, once it had loaded and its case was set up.
  struct Trouble {
    std::string cause;
    bool is_fatal = false;  ///< a crash or a hang, as opposed to an exception
  };

  /// With `ranks`, even if that is 1, it has a process group.
  Worker(Implementation implementation, WorkerOptions options, int ranks = 0);
  ~Worker() { stop(); }

  /// Throws InputError if a library is not one of ours, and std::runtime_error on other trouble.
  ChildProcess& start();
  /// An answer for each event. A refusal is thrown, as Unsupported or std::runtime_error.
  std::vector<Answer> play(const Scenario& scenario);
  Answer ask(Event event) { return std::move(play({{std::move(event)}}).front()); }
  /// Sends the input, unless the worker holds it already.
  void hold(const Input& input);
  /// Until the next scenario.
  void suspend() const;
  /// Of a Python worker. It is temporary, and lasts as long as this object.
  std::filesystem::path scratch_folder() { return program().path_of("scratch"); }
  [[nodiscard]] bool is_running() const { return process_.has_value(); }
  /// The first since this was last asked.
  std::optional<Trouble> take_trouble() { return std::exchange(trouble_, std::nullopt); }

 private:
  const PythonProgram& program() { return program_ ? *program_ : program_.emplace("worker"); }
  std::vector<std::string> command();
  /// Lets the process exit by itself, so that the kernel's files are flushed.
  void stop();
  void note_trouble(const std::string& cause, bool is_fatal);

  Implementation implementation_;
  WorkerOptions options_;
  int ranks_;
  std::optional<PythonProgram> program_;
  std::optional<ChildProcess> process_;
  std::string start_failure_;  ///< it would only fail again, and may be slow to
  std::optional<std::uint64_t> held_input_;
  std::optional<Trouble> trouble_;
};

}  // namespace muonbench
