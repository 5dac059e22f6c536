#include "harness/sweep/job.hpp"

namespace muonbench {

Job job_for(const OptimizerDescriptor& optimizer) {
  const OptimizerJob job{{&optimizer}};
  return optimizer.family == Family::matrix ? Job(MatrixJob{job}) : Job(ElementwiseJob{job});
}

std::string_view kernel_name(const Job& job) {
  return has<OptimizerJob>(job) ? part_of<OptimizerJob>(job)->optimizer->name : newton_schulz_name;
}

Job job_named(std::string_view kernel) {
  if (folded(kernel) == newton_schulz_name || folded(kernel) == "ns") return NewtonSchulzJob{};
  if (const OptimizerDescriptor* optimizer = find_row(optimizers(), kernel))
    return job_for(*optimizer);
  std::vector<std::string> names = names_in(optimizers());
  names.emplace(names.begin(), newton_schulz_name);
  reject_name("kernel", kernel, names);
}

}  // namespace muonbench
