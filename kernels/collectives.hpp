#pragma once

#include <functional>
#include <span>
#include <string>

#include "muonbench/spec/shape.hpp"

namespace muonbench {

/// The seam to other processes. Every rank must make the same collective calls in the same order;
/// each is complete when it returns.
class Collectives {
 public:
  struct Place {
    int rank = 0;
    int ranks = 1;
    int local_rank = 0;  ///< among those on the same machine
    int local_ranks = 1;
    bool takes_gpu_memory = false;
    std::string library{};
  };

  Collectives() = default;
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  virtual ~Collectives() = default;

  [[nodiscard]] virtual const Place& place() const = 0;
  /// `check` is called all the while that this rank waits for another, and may throw to give up.
  virtual void while_waiting(std::function<void()> check) = 0;

  virtual void barrier() = 0;
  /// In place, and the same on every rank.
  virtual void sum(std::span<float> values) = 0;
  virtual void sum(std::span<double> values) = 0;
  /// Counts are of blocks of `block_bytes`. What each rank sent arrives in the order of the ranks.
  virtual void all_gather(const void* mine, void* all, int count, Index block_bytes) = 0;
  virtual void all_to_all(const void* out, std::span<const int> out_counts, void* in,
                          std::span<const int> in_counts, Index block_bytes) = 0;

  /// Messages between two ranks, which arrive in order. Sending never waits.
  virtual void send(int to, std::string message) = 0;
  virtual std::string receive(int from) = 0;
  [[nodiscard]] virtual bool has_message(int from) = 0;

  /// Every rank calls this last, unless one has failed.
  virtual void leave() = 0;
  /// Ends every rank, with this exit code.
  virtual void abort(int code) = 0;
};

}  // namespace muonbench
