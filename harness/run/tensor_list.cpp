#include "harness/run/tensor_list.hpp"

#include <numeric>
#include <set>

#include <fmt/core.h>
#include <sched.h>

#include "harness/report/row/row.hpp"
#include "harness/subjects/meter.hpp"
#include "harness/support/format.hpp"
#include "harness/support/interrupt.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

// To draw every element of a large tensor would take longer than its step. The period is prime.
constexpr const char* quick_gradient =
    "np.resize(draw(min(65521, int(np.prod(shape))), t, i), shape)";

std::vector<Route> routes_of(const Case& c) {
  if (c.input->model) return c.input->model->routes;
  const auto [batch, rows, cols] = c.shape();
  if (rows == 1 && !c.orthogonalises())
    return {{.dims = {cols}, .count = batch, .why_not_muon = "not a matrix"}};
  return {{.dims = {rows, cols}, .count = batch}};
}

}  // namespace

void warn_not_counted(Verdict& verdict, std::string_view cause) {
  verdict.warn(std::string(not_counted_warning),
               fmt::format("its steps could not be counted: {}", cause));
}

/// The optimizer in its worker, from its first step on, under a meter.
class TensorList::Stepper final : public Subject {
 public:
  Stepper(TensorList& list, const char* what, Use use = Use::legal) : list_(&list) {
    const Case& c = *list.case_;
    const Ids all = ids_of(list.tensors_);
    const Ids others = filtered(all, [&](int id) { return !is_among(list.matrices_, id); });
    json groups = json::array({{{"ids", all}, {"settings", json::object()}}});
    if (list.trainee_.survey().at("marks_muon") && !others.empty()) {
      groups = json::array({{{"ids", others}, {"settings", {{"use_muon", false}}}}});
      const json of_muon{{"ids", list.matrices_}, {"settings", json::object()}};
      if (!list.matrices_.empty()) groups.insert(groups.begin(), of_muon);
    }
    list.trainee_.begin(
        {.tensors = list.tensors_, .is_eager = c.settings->is_eager, .layout = c.layout},
        {.use = use});
    worker_ = &list.trainee_.worker();
    list.version_ = ask({{"do", "meter"},
                         {"what", what},
                         {"build", {{"groups", groups}, {"arguments", json::object()}}},
                         {"precision", name_of(precision_names, c.dtype)},
                         {"cache_bytes", list.device_->info().cache_bytes},
                         {"on_ranks", c.layout.ranks > 1}})
                        .fields.at("version");
  }

  ~Stepper() override {
    try {
      if (worker_->is_running()) ask({{"do", "meter"}});
    } catch (...) {  // NOLINT(bugprone-empty-catch): the worker has been ended, which frees as much
    }
  }

  Worker::Answer step(json request = json::object()) {
    throw_if_interrupted();
    request["do"] = "measure";
    request["steps"] = {{"first", ++steps_},
                        {"last", steps_},
                        {"ids", ids_of(list_->tensors_)},
                        {"gradient", quick_gradient}};
    return ask(std::move(request));
  }

  /// The ids of those that it has moved. Throws WrongTimedCall if one is not finite.
  std::set<int> look() {
    std::set<int> moved;
    for (const json& rank : of_each_rank(ask({{"do", "look"}}))) {
      if (const std::size_t count = rank.at("not_finite").size(); count > 0)
        throw WrongTimedCall(
            fmt::format("it left NaN or Inf in {} by step {}", counted(count, "tensor"), steps_));
      moved.merge(rank.at("moved").get<std::set<int>>());
    }
    return moved;
  }

  std::vector<Outputs> compute() override { return {}; }
  double time_call(Cache cache) override { return timed_step(cache, json::object()).at("seconds"); }
  double time_undisturbed(Cache cache) override {
    const json answer = timed_step(cache, {{"core", sched_getcpu()}});
    const double seconds = answer.at("seconds");
    const bool is_alone = list_->device_->info().is_host && list_->case_->layout.ranks <= 1;
    return is_alone ? std::min(seconds, answer.value("busy_seconds", seconds)) : seconds;
  }
  double time_burst(int /*calls*/) override {
    throw std::logic_error("new gradients come between the steps of a list");
  }
  void profile(const std::string& name) override {
    time_call(Cache::warm);
    step({{"name", name}});
  }

 private:
  Worker::Answer ask(json event) {
    Worker::Answer answer = worker_->ask({std::move(event)});
    worker_->suspend();
    return answer;
  }

  // The answer of the slowest rank.
  json timed_step(Cache cache, json request) {
    if (steps_ == 0) step();  // which makes the state
    list_->device_->release_threads();
    request["cold"] = cache == Cache::cold;
    json slowest = std::ranges::max(of_each_rank(step(std::move(request))), {},
                                    [](const json& rank) { return rank.value("seconds", 0.0); });
    // NaN stays, so a look now and then finds it.
    if (steps_ % 4 == 1) look();
    return slowest;
  }

  TensorList* list_;
  Worker* worker_ = nullptr;
  int steps_ = 0;
};

TensorList::TensorList(const Case& c, Bench& bench, const std::vector<Route>& routes)
    : case_(&c),
      device_(&bench.device(c)),
      trainee_(*c.implementation, bench, c, c.job.has_formula()) {
  for (int next = 0; const Route& route : routes.empty() ? routes_of(c) : routes) {
    Ids ids(route.count);
    std::iota(ids.begin(), ids.end(), std::exchange(next, next + static_cast<int>(route.count)));
    if (route.why_not_muon.empty()) append(matrices_, ids);
    tensors_.push_back({ids, route.dims, name_of(storage_names, c.element_type())});
  }
}

std::string TensorList::drop_refused_tensors() {
  if (std::exchange(is_tried_, true) || matrices_.empty() ||
      matrices_.size() == ids_of(tensors_).size())
    return "";
  try {
    Stepper(*this, "seconds", case_->is_matrix_optimizer() ? Use::guessed : Use::legal).step();
    return "";
  } catch (const std::runtime_error& error) {
    // A Muon need not say that it takes only matrices.
    if (dynamic_cast<const Unsupported*>(&error) == nullptr && !case_->is_matrix_optimizer()) throw;
    trainee_.worker().take_trouble();
    std::erase_if(tensors_, [&](const Tensors& some) { return !is_among(matrices_, some.ids[0]); });
    return error.what();
  }
}

int TensorList::steps_in_a_cycle() {
  constexpr int longest = 256;
  int steps = steps_to_count(*case_);
  for (const auto& [name, value] : trainee_.survey().at("arguments").items()) {
    const auto is_in_name = [&, &all = name](std::string_view word) {
      return all.find(word) != std::string::npos;
    };
    if (value.is_number_integer() && value <= longest &&
        std::ranges::any_of(split("freq interval period every gap", ' '), is_in_name))
      steps = std::max(steps, 1 + value.get<int>());
  }
  return steps;
}

// Some classes only gather statistics in their first steps.
Ids TensorList::unmoved_tensors() {
  const int most = steps_in_a_cycle();
  const int least = case_->job.has_formula() ? 1 : most;
  Ids unmoved = ids_of(tensors_);
  Stepper stepper(*this, "seconds");
  for (int step = 1; step <= least || (step <= most && !unmoved.empty()); ++step) {
    stepper.step();
    if (step < least) continue;
    const std::set<int> moved = stepper.look();
    std::erase_if(unmoved, [&](int id) { return moved.contains(id); });
  }
  return unmoved;
}

void TensorList::try_steps(Verdict& verdict) {
  const std::size_t all = ids_of(tensors_).size();
  if (const std::string refusal = drop_refused_tensors(); !refusal.empty()) {
    verdict.warn(std::string(left_out_warning),
                 fmt::format("it steps only the {} of {} tensors that Muon would; with all, {}",
                             matrices_.size(), all, refusal));
  }
  const Ids unmoved = unmoved_tensors();
  if (unmoved.size() == ids_of(tensors_).size()) {
    verdict.worsen(Status::fail,
                   fmt::format("it changed no parameter in {} steps", steps_in_a_cycle()));
  } else if (!unmoved.empty()) {
    verdict.warn(std::string(left_out_warning),
                 fmt::format("it did not change {} of {} tensors in {} steps", unmoved.size(), all,
                             steps_in_a_cycle()));
  }
}

Counts TensorList::count() {
  drop_refused_tensors();
  const auto measure = [&, steps = steps_in_a_cycle()](const char* what) {
    Stepper stepper(*this, what);
    std::vector<Worker::Answer> answers(steps);
    std::ranges::generate(answers, [&] { return stepper.step(); });
    return answers;
  };
  return counts_from(measure, device_->info());
}

std::unique_ptr<Subject> TensorList::subject() {
  return std::make_unique<Stepper>(*this, "seconds");
}

}  // namespace muonbench
