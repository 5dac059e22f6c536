#include "harness/sweep/expand.hpp"

#include <set>

#include "harness/inputs/models/routing.hpp"
#include "harness/sweep/parts.hpp"
#include "kernels/ranks/balance.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

void check_count(std::size_t cases) {
  if (cases > max_cases)
    throw InputError("the sweep has more than {} cases; split it into several runs", max_cases);
}

// Each case with each value of an axis.
template <class Values, class Set>
void multiply(std::vector<Case>& cases, const Values& values, Set set) {
  check_count(cases.size() * values.size());
  std::vector<Case> product;
  for (const Case& before : cases) {
    for (const auto& value : values) set(product.emplace_back(before), value);
  }
  cases = std::move(product);
}

// Every mode shards an element-wise optimizer alike.
std::vector<Partition> partitions(const Sweep& sweep, bool has_matrices) {
  std::vector<Partition> all;
  for (const Parallel mode : sweep.parallel_modes) {
    for (const int dim : sweep.partition_dims) {
      const Partition split = has_matrices ? Partition{mode, dim, sweep.ranks}
                                           : Partition{Parallel::sharded, 0, sweep.ranks};
      all.push_back(mode == Parallel::none ? Partition{} : split);
    }
  }
  return all;
}

class Expansion {
 public:
  void add(const Sweep& sweep) {
    check_tensor_patterns(sweep);
    check_routing_patterns(sweep.models, sweep.settings.routing, sweep.settings.recipe);
    const auto settings = std::make_shared<const Settings>(sweep.settings);
    for (const InputChoice& choice : sweep.inputs) {
      for (const Job& job : sweep.jobs) {
        for (InputSource& source : input_sources(choice, job, sweep)) {
          SharedInput& shared = shared_input(std::move(source));
          for (Case& c : cross({.job = job, .input = shared.source, .settings = settings}, sweep))
            keep(std::move(c), shared);
        }
      }
    }
  }

  std::vector<Case> take() && {
    std::vector<Case> cases;
    for (SharedInput& shared : inputs_) {
      // On a model, the others' times are given as multiples of AdamW's.
      if (shared.source->model)
        std::ranges::stable_partition(shared.cases, &Case::is_model_baseline);
      std::ranges::move(shared.cases, std::back_inserter(cases));
    }
    return cases;
  }

 private:
  struct SharedInput {
    std::shared_ptr<const InputSource> source;
    std::vector<Case> cases;
    std::set<std::string> seen;
  };

  // Normalisation is the outermost axis, since `aol` needs a decomposition of its own.
  static std::vector<Case> cross(const Case& seed, const Sweep& sweep) {
    std::vector<Case> cases{seed};
    const bool matrix = seed.orthogonalises();
    if (matrix)
      multiply(cases, sweep.norms,
               [](Case& c, Norm norm) { c.recurrence().normalisation.norm = norm; });
    multiply(cases, sweep.devices, [](Case& c, const DeviceChoice& device) { c.device = device; });
    multiply(cases, sweep.dtypes, [&](Case& c, Precision dtype) {
      const bool is_fp32 = dtype == Precision::tf32 || (c.input->model && c.job.has_formula());
      c.dtype = !matrix && is_fp32 ? Precision::fp32 : dtype;
    });
    multiply(cases, sweep.layouts, [](Case& c, const RankLayout& layout) { c.layout = layout; });
    if (matrix) {
      multiply(cases, sweep.coefficient_sets, [](Case& c, const auto& set) {
        NewtonSchulzJob& job = c.recurrence();
        job.coeffs = set;
        if (job.extend == set->extend) job.extend.reset();
      });
      multiply(cases, sweep.steps, [](Case& c, int steps) { c.recurrence().steps = steps; });
      multiply(cases, sweep.variants,
               [](Case& c, std::optional<Variant> variant) { c.recurrence().variant = variant; });
      multiply(cases, sweep.products, [](Case& c, std::optional<Products> products) {
        c.recurrence().products = products;
      });
    }
    if (matrix || seed.input->model)
      multiply(cases, partitions(sweep, matrix),
               [](Case& c, const Partition& p) { c.partition = p; });
    const auto implementations = mapped(sweep.implementations, [](const auto& one) {
      return std::make_shared<Implementation>(one);
    });
    multiply(cases, implementations,
             [](Case& c, const auto& implementation) { c = c.computed_by(implementation); });
    return cases;
  }

  SharedInput& shared_input(InputSource source) {
    const auto [batch, rows, cols] = source.shape;
    const std::string key = fmt::format(
        "{}x{}x{} {} {} {} {} {} {} {} {}\n{}\n{}", batch, rows, cols, source.seed,
        source.iterations, source.micro_batches, source.repeats_after, source.scale,
        source.unusable, split_text(source.split), name_of(weights_names, source.weights),
        source.file ? source.file->path().lexically_normal().string() : source.name(),
        source.model ? source.model->rules : source.tensor().value_or(""));
    const auto [known, is_new] = positions_.try_emplace(key, inputs_.size());
    if (is_new) inputs_.push_back({std::make_shared<const InputSource>(std::move(source)), {}, {}});
    return inputs_[known->second];
  }

  // An id leaves out folders, GPU numbers and limits, so two different cases can ask for the same
  // one.
  void keep(Case c, SharedInput& shared) {
    c.id = c.describe();
    const AccuracyLimits& limits = c.settings->limits;
    const std::string all_of_it =
        fmt::format("{} {} {} {} {} {}", c.id, c.device.ordinal, c.implementation->path.string(),
                    limits.orthogonality_error.value_or(-1), limits.polar_error.value_or(-1),
                    limits.error_ratio.value_or(-1));
    if (!shared.seen.insert(all_of_it).second) return;
    check_count(++count_);
    if (const int instance = ++uses_[c.id]; instance > 1)
      c.id += fmt::format("/instance={}", instance);
    shared.cases.push_back(std::move(c));
  }

  std::vector<SharedInput> inputs_;
  std::map<std::string, std::size_t> positions_;
  std::map<std::string, int> uses_;
  std::size_t count_ = 0;
};

double cost_of(const Case& c) {
  constexpr double least = 1e10;         // timing takes a while however small the work is
  constexpr double element_wise = 1000;  // operations that take as long as one element's memory
  double cost = least;
  for (const Case& part : parts_of(c)) {
    if (!part.orthogonalises()) cost += element_wise * static_cast<double>(part.shape().elements());
    for (const Case& blocks : recurrences_of(part))
      cost += matrix_cost(blocks.newton_schulz()) * static_cast<double>(blocks.shape().batch);
  }
  return cost;
}

}  // namespace

std::vector<Case> expand(const std::vector<Sweep>& sweeps) {
  Expansion expansion;
  for (const Sweep& sweep : sweeps) expansion.add(sweep);
  return std::move(expansion).take();
}

std::vector<Case> cases_matching(const std::vector<Case>& cases,
                                 const std::vector<std::string>& patterns) {
  const auto matches = [](const std::string& pattern, const Case& c) {
    return name_matches("*/" + pattern + "/*", "/" + c.id + "/");
  };
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(cases, std::bind_front(matches, pattern)))
      throw InputError("{} matches no case; a pattern is for whole parts of an id, such as {}",
                       in_quotes(pattern), cases.empty() ? "bf16" : cases.front().id);
  }
  return filtered(cases, [&](const Case& c) {
    return std::ranges::any_of(patterns, [&](const std::string& one) { return matches(one, c); });
  });
}

std::vector<Case> share_of(const std::vector<Case>& cases, int index, int count) {
  std::vector<double> costs;
  std::vector<std::size_t> inputs;
  for (const InputSource* last = nullptr; const Case& c : cases) {
    if (std::exchange(last, c.input.get()) != c.input.get()) costs.emplace_back();
    costs.back() += cost_of(c);
    inputs.push_back(costs.size() - 1);
  }
  const std::vector<int> owners = balance(costs, count);
  std::vector<Case> share;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (owners[inputs[i]] == index) share.push_back(cases[i]);
  }
  return share;
}

}  // namespace muonbench
