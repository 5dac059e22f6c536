#pragma once

#include "harness/probes/check_plan.hpp"
#include "harness/report/row/result.hpp"

namespace muonbench {

/// What one case says about the kernel.
struct Finding {
  Verdict verdict;
  std::string command;   ///< that repeats it
  bool raised = false;   ///< it failed by an exception, and not by its result
  std::string script{};  ///< that shows a failure without muonbench
  Index elements = 0;    ///< of all the tensors of a twin run
  int steps = 0;         ///< likewise
  RankLayout layout{};   ///< likewise
};

/// Something that was asked for and could not be judged.
struct Gap {
  std::string what;
  std::string why;   ///< continues the sentence
  std::string flag;  ///< that accepts it
  bool operator==(const Gap&) const = default;
};

Gap declined_by(const Description& description, const Probe& probe);

struct ProbeResult {
  const Probe* probe = nullptr;
  std::vector<std::string> remarks{};  ///< on what was left out, at no cost
  std::vector<Finding> findings{};
  std::vector<Gap> gaps{};
  std::vector<std::string> notes{};    ///< findings that are no fault
  std::vector<std::string> untried{};  ///< cases that we made up, and that turned out to be none
  bool was_cut_short = false;          ///< by a crash or a hang

  [[nodiscard]] std::size_t count(Status status) const;
  void remark(const std::string& text);
  void note(const std::string& text);
};

/// The text of `check`. Each function gives the lines that can be printed by then.
class CheckSummary {
 public:
  std::string begin_kernel(const KernelPlan& plan);
  std::string add(const ProbeResult& result);
  /// A kernel that an --impl of several was tried as, and is not.
  std::string add_declined(const KernelPlan& plan, const std::string& reason);
  /// Counts toward the largest sizes that were tried.
  void add_judged(const Case& c, Status status);
  std::string end_kernel(const KernelPlan& plan);
  void add_gap(const Gap& gap);
  [[nodiscard]] std::string conclusion() const;

  [[nodiscard]] bool has_gaps() const { return !gaps_.empty(); }

 private:
  /// Of the kernel that is being checked.
  struct Tally {
    Shape matrix{
        1, 0,
        0};  ///< with the longest short side or, for an element-wise kernel, the most elements
    Index side = 0;
    Index batch = 0;
    int steps = 0;
    int judged = 0;
    int wrong = 0;
    std::string coefficients{};
  };

  bool is_first_ = true;
  std::size_t name_width_ = 9;  ///< of the probes' names
  Tally tally_;
  std::map<std::string, std::size_t> probes_;  ///< by the word of their result
  std::vector<std::string> advice_;
  std::vector<Gap> gaps_;
};

}  // namespace muonbench
