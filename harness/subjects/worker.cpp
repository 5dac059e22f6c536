#include "harness/subjects/worker.hpp"

#include <omp.h>

#include "harness/subjects/answer_source.hpp"
#include "harness/subjects/library_worker.hpp"
#include "harness/support/interrupt.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

void require_accepted(const json& answer) {
  if (answer.contains("bad_input")) throw InputError("{}", answer.value("bad_input", ""));
  if (answer.contains("unsupported")) throw Unsupported(answer.value("unsupported", ""));
  if (answer.contains("error")) throw std::runtime_error(answer.value("error", ""));
}

void send(ChildProcess& child, const Worker::Scenario& scenario) {
  json message{{"events", json::array()}, {"without_pause", scenario.without_pause}};
  for (const auto& [fields, arrays] : scenario.events) {
    json& event = message["events"].emplace_back(fields);
    for (const Bytes array : arrays) event["sizes"].push_back(array.size());
  }
  child.write(bytes_in(message.dump(-1, ' ', false, json::error_handler_t::replace) + "\n"));
  for (const Worker::Event& event : scenario.events) {
    for (const Bytes array : event.arrays) child.write(array);
  }
}

Worker::Answer receive(ChildProcess& child) {
  child.restart_timeout();
  Worker::Answer answer;
  answer.fields = json::parse(child.read_line());
  answer.values.resize(answer.fields.value("values", std::size_t{0}));
  child.read(std::as_writable_bytes(std::span(answer.values)));
  return answer;
}

std::vector<Worker::Answer> exchange_with(ChildProcess& child, const Worker::Scenario& scenario) {
  child.resume();
  send(child, scenario);
  std::vector<Worker::Answer> answers;
  while (answers.size() < scenario.events.size()) {
    if (is_refusal(answers.emplace_back(receive(child)).fields)) break;
  }
  return answers;
}

}  // namespace

bool is_refusal(const json& answer) {
  return answer.contains("bad_input") || answer.contains("unsupported") || answer.contains("error");
}

Worker::Worker(Implementation implementation, WorkerOptions options, int ranks)
    : implementation_(std::move(implementation)), options_(std::move(options)), ranks_(ranks) {}

std::vector<std::string> Worker::command() {
  const std::string threads = std::to_string(omp_get_max_threads());
  if (implementation_.kind == Implementation::Kind::library)
    return {"/proc/self/exe", std::string(library_worker_command), threads, implementation_.path};
  std::vector<std::string> words = program().command(options_.interpreter);
  if (ranks_ > 0) {
    const json ranks{{"count", ranks_},
                     {"is_launched", ranks_ == options_.launched_ranks},
                     {"has_small_steps", options_.has_small_steps},
                     {"timeout", options_.timeout_seconds}};
    words.insert(words.end(), {"--ranks", ranks.dump()});
  }
  append(words, std::vector{threads, json(options_.preloaded).dump()});
  const Implementation& one = implementation_;
  if (one.kind == Implementation::Kind::peer)
    words.insert(words.end(), {program().path_of("peers.py"), one.name});
  else
    words.insert(words.end(), {one.source(), one.function});
  append(words, one.arguments);
  if (!one.imports.empty()) words.push_back(one.imports);
  return words;
}

ChildProcess& Worker::start() {
  if (process_) return *process_;
  if (!start_failure_.empty()) throw std::runtime_error(start_failure_);
  held_input_.reset();
  try {
    // Ranks keep the time-out themselves, so as to say which of them hangs. They may have to be
    // started anew before an event, and to import PyTorch before that.
    const double timeout = options_.timeout_seconds;
    ChildProcess& started = process_.emplace(command(), ranks_ > 0 ? 2 * timeout + 60 : timeout);
    require_accepted(json::parse(started.read_line()));
    return started;
  } catch (const std::exception& error) {
    process_.reset();
    start_failure_ = error.what();
    throw;
  }
}

void Worker::stop() {
  if (process_) process_->ask_to_exit();
  process_.reset();
}

void Worker::note_trouble(const std::string& cause, bool is_fatal) {
  if (!trouble_) trouble_ = {cause, is_fatal};
}

std::vector<Worker::Answer> Worker::play(const Scenario& scenario) {
  AnswerSource* source = AnswerSource::current();
  ChildProcess* child = source == nullptr ? &start() : nullptr;
  std::vector<Answer> answers;
  if (source != nullptr) answers = source->play(scenario);  // what it throws is no kernel's trouble
  try {
    if (child != nullptr) answers = exchange_with(*child, scenario);
  } catch (const Interrupted&) {
    stop();
    throw;
  } catch (const std::exception& error) {
    note_trouble(error.what(), true);
    process_.reset();
    throw;
  }
  const json& last = answers.back().fields;
  if (last.contains("error")) {
    const bool is_fatal = last.value("is_fatal", false);
    if (is_fatal || scenario.events[answers.size() - 1].fields.at("do") != "prepare")
      note_trouble(last.at("error"), is_fatal);
    // An error can leave a GPU context unusable, so the next case gets a new process.
    if (!last.value("can_go_on", false)) stop();
  }
  if (is_refusal(last)) suspend();
  require_accepted(last);
  return answers;
}

void Worker::hold(const Input& input) {
  if (process_ && held_input_ == input.serial) return;
  held_input_.reset();
  Event event{{{"do", "hold"}}, {bytes_in(input.values)}};
  for (const std::vector<float>& gradient : input.gradients)
    event.arrays.push_back(bytes_in(gradient));
  ask(std::move(event));
  held_input_ = input.serial;
}

void Worker::suspend() const {
  if (process_) process_->suspend();
}

}  // namespace muonbench
