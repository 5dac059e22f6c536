#include "harness/subjects/summed.hpp"

#include "harness/support/interrupt.hpp"

namespace muonbench {
namespace {

class SummedSubject final : public Subject {
 public:
  SummedSubject(std::vector<SubjectMaker> makers, bool fit_together) : makers_(std::move(makers)) {
    if (fit_together) kept_ = mapped(makers_, [](const SubjectMaker& make) { return make(); });
  }

  std::vector<Outputs> compute() override { return collect(&Subject::compute); }
  std::vector<double> time_parts() override { return collect(&Subject::time_parts); }
  double time_call(Cache cache) override { return sum(&Subject::time_call, cache); }
  double time_undisturbed(Cache cache) override { return sum(&Subject::time_undisturbed, cache); }
  double time_burst(int calls) override { return sum(&Subject::time_burst, calls); }
  // Each part keeps its state all the time, and its temporary arrays only during its own step.
  Counts count() override {
    Counts all;
    Index temporary = 0;
    for_each([&](Subject& subject) {
      const Counts part = subject.count();
      for (const auto& [name, count] : count_names) {
        if (part.*count) all.*count = (all.*count).value_or(0) + *(part.*count);
      }
      temporary = std::max(temporary, part.peak_bytes.value_or(0) - part.state_bytes.value_or(0));
    });
    if (all.peak_bytes) all.peak_bytes = all.state_bytes.value_or(0) + temporary;
    return all;
  }
  void profile(const std::string& name) override {
    for_each([&](Subject& subject) { subject.profile(name); });
  }
  [[nodiscard]] std::string version() const override {
    return kept_.empty() ? "" : kept_.front()->version();
  }

 private:
  void for_each(const std::function<void(Subject&)>& use) {
    for (const auto& subject : kept_) use(*subject);
    if (!kept_.empty()) return;
    for (const SubjectMaker& make : makers_) {
      throw_if_interrupted();
      const std::unique_ptr<Subject> subject = make();
      subject->time_call(Cache::warm);  // its first call sets things up
      use(*subject);
    }
  }

  template <class Argument>
  double sum(double (Subject::*time)(Argument), Argument argument) {
    double seconds = 0;
    for_each([&](Subject& subject) { seconds += (subject.*time)(argument); });
    return seconds;
  }

  template <class T>
  std::vector<T> collect(std::vector<T> (Subject::*ask)()) {
    std::vector<T> all;
    for_each(
        [&](Subject& subject) { std::ranges::move((subject.*ask)(), std::back_inserter(all)); });
    return all;
  }

  std::vector<SubjectMaker> makers_;
  std::vector<std::unique_ptr<Subject>> kept_;
};

}  // namespace

std::unique_ptr<Subject> summed_subject(std::vector<SubjectMaker> makers, bool fit_together) {
  if (makers.size() == 1) return makers.front()();
  return std::make_unique<SummedSubject>(std::move(makers), fit_together);
}

}  // namespace muonbench
