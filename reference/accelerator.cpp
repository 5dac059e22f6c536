#include "reference/accelerator.hpp"

#include <utility>

namespace muonbench::reference {
namespace {

Accelerator* newest = nullptr;

}  // namespace

Accelerator::Accelerator() : previous_(std::exchange(newest, this)) {}
Accelerator::~Accelerator() { newest = previous_; }
Accelerator* Accelerator::current() { return newest; }

}  // namespace muonbench::reference
