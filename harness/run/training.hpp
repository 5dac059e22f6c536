#pragma once

#include "harness/run/bench.hpp"

// Scenarios for an optimizer class or an optax factory with many tensors. The worker writes each
// event as plain PyTorch or JAX and runs that, so it can also give the scenario as a script.
//
//   survey     gives the optimizer's arguments, their values, and which are its rate and its decay,
//              and the "changes" to try: another value for each number and truth value
//   begin      starts a scenario. Gradients are off by a relative "nudge", drawn by "noise_seed",
//              which seeds the library too. Its "use" says which exceptions only decline
//   tensors    makes the parameters. A tensor's values and gradients depend on its id alone
//   build      constructs the optimizer on "groups" of ids. With "apart" each group gets one of its
//              own, whose arguments are the group's settings
//   add_group, set_rate
//   pause      leaves training mode and comes back. If it "reloads", a new optimizer then has the
//              old one's state, by way of bytes
//   steps      takes the steps from "first" to "last". Only the "ids" have a gradient
//   save, load  the parameters and the state, through torch.distributed.checkpoint. `load` needs an
//              optimizer that has taken steps, and replaces it with a new one
//   read       gives the parameters with these "ids", one after the other
//   state      gives the types of the state's arrays
//   outline    gives "events" as lines that return what is "shown"
//   script     joins the outlines of one or two "runs" and an "assertion" into a script

namespace muonbench {

using Ids = std::vector<int>;

/// Parameters of one kind.
struct Tensors {
  Ids ids;
  std::vector<Index> shape;
  std::string dtype = "fp32";
  std::string layout = "dense";  ///< or "transposed", "sliced" or "channels_last"
  double value = 0;              ///< of every element; if it is 0 they are random
};

Ids ids_of(const std::vector<Tensors>& tensors);

/// A scenario. Each function adds the event of its name.
struct Training {
  using Fields = nlohmann::json;
  static constexpr const char* random_gradient = "draw(shape, t, i)";

  std::vector<Tensors> tensors;
  std::vector<Fields> events{};
  bool is_eager = true;
  RankLayout layout{};
  /// What follows its "save" event is a new run, with new tensors, on these ranks.
  std::optional<RankLayout> resumed_on{};

  /// On these ids as one plain list, or on all.
  Training& build(const Fields& arguments = Fields::object(), const Ids& ids = {});
  /// `fields` add to the event's, or replace them.
  Training& steps(int first, int last, const Fields& fields = Fields::object());
  Training& add(const char* what, Fields fields);

  [[nodiscard]] Training on(const RankLayout& ranks) const;
  /// Of one that is resumed: the run that saves, and the run that loads.
  [[nodiscard]] std::pair<Training, Training> legs() const;
  [[nodiscard]] int step_count() const;
  [[nodiscard]] Index elements() const;
  /// With only these tensors, unless that leaves it no optimizer.
  [[nodiscard]] std::optional<Training> with_only(const Ids& ids) const;
  /// With at most `count` of the steps that begin at `first`.
  [[nodiscard]] Training with_fewer_steps(int first, int count) const;
  /// With that many steps in place of each.
  [[nodiscard]] Training stretched(int factor) const;
};

/// Of the tensors that were asked for, in that order.
struct Trained {
  struct Tensor {
    int id;
    std::vector<float> start;
    std::vector<float> end;
    double roundoff;
    std::vector<std::vector<float>> on_other_ranks{};  ///< its end, as each rank from 1 has it
  };
  std::vector<Tensor> tensors;
  std::vector<std::string> state_types;

  [[nodiscard]] bool ends_as(const Trained& other) const {
    return std::ranges::equal(tensors, other.tensors, {}, &Tensor::end, &Tensor::end);
  }
  /// The unit roundoff of the coarsest array of the state, or 0 if none is coarser than fp32.
  [[nodiscard]] double state_roundoff() const;
  [[nodiscard]] bool has_packed_state() const { return state_roundoff() > 0x1p-8; }
};

/// Whether a class can be expected to take a scenario. That decides which exceptions are refusals,
/// thrown as Unsupported, and which are crashes. NotImplementedError is always a refusal.
enum class Use : std::uint8_t {
  /// Anyone may do this. It refuses by a `raise` or an `assert` of its own that validates: a
  /// ValueError, a type of its own, or a message such as "not supported". It may not refuse a state
  /// that it saved.
  legal,
  /// An argument has a value that we chose. Any `raise` of its own refuses that, and so do any
  /// error in the constructor and a missing library.
  invented,
  /// Nothing says that this has a meaning, so any exception is a refusal.
  guessed
};

/// How a scenario is played, besides what it says itself.
struct Manner {
  double nudge = 0;
  int noise_seed = 0;
  Use use = Use::legal;
};

/// An optimizer in its worker, or in that of the ranks that a scenario is for.
class Trainee {
 public:
  /// It gets the settings of `ordinary`, one of its cases, if its formula is known.
  Trainee(const Implementation& implementation, Bench& bench, const Case& ordinary,
          bool has_formula);

  /// Throws as Worker::play does.
  Trained play(const Training& training, const Ids& read, const Manner& manner = {});
  /// Plays it, and leaves its tensors in the worker for more events.
  void begin(const Training& training, const Manner& manner = {});
  const nlohmann::json& survey();
  /// Of lines that return the `shown` ids or "state", and will share a function with `beside`'s.
  nlohmann::json outline(const Training& training, const nlohmann::json& shown,
                         const Training& beside);
  /// `runs` has the outlines of those of `run()` and `other()` that the assertion calls.
  std::string script(const nlohmann::json& runs, const std::string& assertion);
  /// The one that was last used.
  [[nodiscard]] Worker& worker() const { return *worker_; }

 private:
  Worker& worker_on(int ranks);
  nlohmann::json setup_for(const RankLayout& layout);
  /// It also makes the worker of its ranks the one in use.
  Worker::Scenario scenario_of(const Training& training, const Manner& manner);

  Implementation implementation_;
  Bench* bench_;
  Worker* worker_;
  nlohmann::json setup_;
  nlohmann::json survey_;
  int checkpoints_ = 0;  ///< each has a folder of its own
};

}  // namespace muonbench
