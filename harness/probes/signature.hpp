#pragma once

#include <set>

#include "harness/subjects/worker.hpp"

namespace muonbench {

/// What a kernel shows of itself before it runs.
class Signature {
 public:
  /// The optimizer that a name mentions.
  struct Mention {
    std::string kernel;
    bool is_whole_name = false;  ///< the kernel's own name is that and no more
    bool starts_name = false;    ///< its own name starts with it
  };

  /// Of our own kernels, a peer or a library, which are given every setting.
  Signature() = default;
  /// Of a Python function, or of an optimizer class or factory.
  explicit Signature(Worker& worker, const std::string& name);

  [[nodiscard]] bool is_python() const { return !library_.empty(); }
  /// "numpy", "torch" or "jax": whose arrays a Python kernel gets.
  [[nodiscard]] const std::string& library() const { return library_; }
  /// Whether it is a torch.optim.Optimizer class or an optax factory.
  [[nodiscard]] bool is_class() const { return is_class_; }
  /// Whether it takes too few arrays to be an optimizer.
  [[nodiscard]] bool is_newton_schulz() const { return arrays_ && *arrays_ < 3; }
  /// Whether it is told which kernel to be, and may decline some.
  [[nodiscard]] bool is_several_kernels() const;
  [[nodiscard]] bool has_parameter(std::string_view name) const {
    return parameters_.contains(name);
  }
  /// Whether a function would follow a change of this option. Inputs can always change.
  [[nodiscard]] bool accepts(std::string_view option) const;
  /// By its own name, or else by that of the nearest base class that has one.
  [[nodiscard]] std::optional<Mention> named_optimizer() const;
  /// Throws InputError unless it can run under torch.distributed. `name` is its --impl.
  void require_ranks(const std::string& name) const;
  /// The kernels that it may be. It is empty if only the user can tell.
  [[nodiscard]] std::vector<std::string> kernels() const;

 private:
  std::string library_;
  bool is_class_ = false;
  std::vector<std::string> names_;  ///< its own, and then those of its bases
  std::set<std::string, std::less<>> parameters_;
  std::set<std::string, std::less<>> fixed_;  ///< by --impl-arg
  bool takes_any_setting_ = true;
  std::optional<int> arrays_;  ///< empty if it takes any number
};

}  // namespace muonbench
