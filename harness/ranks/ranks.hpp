#pragma once

#include "harness/ranks/team.hpp"
#include "harness/report/row/row.hpp"
#include "harness/subjects/devices.hpp"
#include "harness/sweep/case.hpp"

namespace muonbench {

/// The ranks of `run`, of which there is one unless mpirun or --parallel asks for MPI.
class Ranks {
 public:
  /// Starts MPI under a launcher, and shares the machine's cores out.
  explicit Ranks(bool threads_are_given);

  /// Starts MPI if a sweep needs it, and tells the sweeps and the devices about the ranks.
  void join_for(std::vector<Sweep>& sweeps, Devices& devices);

  /// Runs `work`, which gives a text that must be the same on every rank. If it throws on any, all
  /// leave: rank 0 throws that, and the others get false.
  [[nodiscard]] bool agree_on(const std::function<std::string()>& work);
  /// Adds the other ranks' devices to rank 0's context.
  void describe(const Devices& devices, Json& context) const;

  [[nodiscard]] const Team* team() const { return team_.get(); }
  [[nodiscard]] bool leads() const { return !team_ || team_->leads(); }

 private:
  std::unique_ptr<Team> team_;
};

}  // namespace muonbench
