#pragma once

#include "harness/probes/check_summary.hpp"
#include "harness/probes/description.hpp"
#include "harness/run/training.hpp"

namespace muonbench {

/// Two runs that must agree, whatever the formula is.
struct Twin {
  std::string name;     ///< in its id
  std::string against;  ///< the other run, in words
  Training run;
  Training other;
  /// Both do the same arithmetic in the same order, so that only chance may part them.
  bool is_exact = false;
  double least_nudge = 0;  ///< where the two round differently by design
  /// What a gap means if it is no fault, which it can be only where the formula is unknown.
  std::string may_mean{};
  Use use = Use::legal;         ///< if it is not, a refusal means that there is no such case
  Trainee* other_by = nullptr;  ///< if not by the same optimizer
  /// The run without the setting that is in question. `may_mean` excuses no run that equals it.
  std::optional<Training> unset{};
  bool compares_state = false;  ///< by its types
  bool has_empty_tensor = false;
  /// Says what a wrong result of the run looks like, or nothing.
  std::string (*diagnose)(Trainee&, const Training& run) = nullptr;
};

/// Plays the cases of one probe on a class, judges them, and keeps their findings.
class TwinJudge {
 public:
  /// Of a case by its name, and its script if it failed.
  using Report = std::function<void(const std::string& name, const std::string& dtype, Finding)>;
  /// A failure, and the lines of Python that show it, in terms of `run()[id]` and
  /// `other()[id]`, or of `[:]` for all tensors, or of `["state"]` for the state's types.
  struct Fault {
    std::string reason;
    std::string assertion;
    bool is_excusable = true;  ///< by the twin's `may_mean`
  };
  using Test = std::function<std::optional<Fault>(const Trained& run, const Trained& other)>;

  TwinJudge(Trainee& trainee, const Description& description, ProbeResult& result, Report report);

  [[nodiscard]] Trainee& trainee() const { return trainee_; }
  [[nodiscard]] const Description& description() const { return description_; }
  [[nodiscard]] ProbeResult& result() const { return result_; }

  /// The two must agree, as far as the other run agrees with itself when it is nudged and reseeded.
  /// The first failure of a probe is cut down to the fewest tensors and steps that still fail.
  void compare(const Twin& twin);
  /// The same, for the mean size of the update over tensors that all start from one value. Chance
  /// moves that far less than it moves each element.
  void compare_sizes(const Twin& twin);
  /// Of the run, which the caller has played.
  void report_trouble(const Twin& twin, const Worker::Trouble& trouble);
  /// With another test than agreement. Only an exception is cut down.
  void judge(const Twin& given, const Test& test);
  /// Why they do not agree, if they do not.
  std::optional<Fault> disagreement(const Twin& twin, const Trained& run, const Trained& other);

 private:
  /// What came of playing a twin once.
  struct Attempt {
    Verdict verdict{};
    std::optional<Fault> fault{};
    std::optional<Worker::Trouble> trouble{};  ///< of the class, and not of its oracle
  };

  /// An empty test is agreement.
  Attempt attempt(const Twin& twin, const Test& test);
  void rehearse(const Twin& twin, const Test& test);
  void shrink(Twin& twin, Attempt& failure);
  /// `whole` is the run before it was cut down, which a diagnosis needs.
  Finding finding_of(const Twin& twin, const Attempt& found, const Training& whole);
  [[nodiscard]] Gap refusal_of(const Twin& twin) const;
  const Trained& play_other(const Twin& twin, Manner manner);
  std::string script_for(const Twin& twin, const std::string& assertion);

  Trainee& trainee_;
  const Description& description_;
  ProbeResult& result_;
  Report report_;
  std::map<std::string, Trained> played_;  ///< since many cases have the same other run
  bool is_vague_ = false;                  ///< the last agreement allowed as much as a whole update
};

/// What the twin probes of one class share.
class TwinProbes {
 public:
  TwinProbes(const Description& description, const Case& ordinary, Bench& bench);
  /// Finds out which tensors it takes. The first probe does, unless it has been done.
  void try_tensors();
  void run(ProbeResult& result, const TwinJudge::Report& report);

 private:
  using Fields = Training::Fields;

  /// Two plain steps, unless it raises.
  std::optional<Trained> try_steps(const std::vector<Tensors>& tensors, const Fields& arguments);
  /// Of the usual shapes that it takes.
  [[nodiscard]] std::vector<Tensors> usual(const std::string& dtype = "") const;
  /// For JAX, which compiles each operation for each shape, only one matrix shape and the vector.
  [[nodiscard]] std::vector<Tensors> fewer(const std::string& dtype = "") const;
  [[nodiscard]] bool is_pytorch() const { return description_.signature.library() == "torch"; }
  /// Whether it has a warm-up of its own, during which it need not read its groups' rates.
  bool warms_up();
  /// The argument for the "rate" or the "decay", at `factor` times its value, if it has one.
  Fields scaled(const char* role, double factor);
  struct ChangedArgument {
    std::string name;  ///< with its value
    Fields argument;
    Use use;
  };
  /// Each argument that is a number or a truth value, with another value.
  std::vector<ChangedArgument> changed_arguments();

  void resume(TwinJudge& judge);
  void lists(TwinJudge& judge);
  void strides(TwinJudge& judge);
  void missing(TwinJudge& judge);
  void groups(TwinJudge& judge);
  void scheduler(TwinJudge& judge);
  void overflow(TwinJudge& judge);
  void arguments(TwinJudge& judge);
  void compiled(TwinJudge& judge);
  void oracle(TwinJudge& judge);

  // Those for several ranks, in rank_probes.cpp.
  void sharded(TwinJudge& judge);
  void replicas(TwinJudge& judge);
  void sharded_resume(TwinJudge& judge);
  /// Those that were asked for, less any that it cannot take, which the judge is told of.
  std::vector<RankLayout> taken_layouts(TwinJudge& judge);
  /// With tensors that the ranks divide, and as many of each kind as there are ranks.
  [[nodiscard]] Training even_training(const RankLayout& layout) const;
  std::vector<Twin> rank_twins(const RankLayout& layout);
  /// What one process cannot do is for other probes to find.
  bool plays_alone(const Training& training);
  /// Of the tensors that it takes.
  [[nodiscard]] std::set<std::size_t> dimensions() const;

  const Description& description_;
  Trainee trainee_;
  std::optional<Trainee> oracle_;
  std::vector<std::string> dtypes_;  ///< of the parameters
  std::vector<Tensors> usual_;
  std::vector<Tensors> declined_;                     ///< of the vectors and the filters
  std::optional<Worker::Trouble> trouble_;            ///< with even the plainest step
  std::map<std::string, std::string> rank_refusals_;  ///< of each layout that was tried, or empty
  bool has_lost_ranks_ = false;  ///< to a hang or a crash, which is slow to find again
};

/// The ordinary case, but on the CPU unless there is a GPU for each rank.
Case case_for_ranks(const Description& description, Bench& bench, Devices& devices);

/// What it looks like that a run on several ranks differs from one process, or nothing.
std::string shard_slip(Trainee& trainee, const Training& training);

/// The probe of what rounding does over hundreds of steps.
void judge_drift(TwinJudge& judge, const std::vector<std::string>& dtypes);

}  // namespace muonbench
