#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <cuda_bf16.h>

#include "muonbench/spec/precision.hpp"

// kernels/cuda/instructions.cuh, emulated. That file says what each one does.

namespace muonbench::cuda {
namespace sim {

void wait_for_copies(int pending);
void load_matrices(std::span<std::uint32_t, 4> to, const std::byte* row, bool transposed);
void multiply_add(Precision precision, std::span<float, 4> sums,
                  std::span<const std::uint32_t, 4> a, std::uint32_t b0, std::uint32_t b1);

/// Of ldmatrix and cp.async, which reach shared memory in phases of 8 lanes and 128 bytes.
struct BankCounts {
  std::int64_t phases = 0;
  std::int64_t conflicts = 0;  ///< the further passes that those took
};
BankCounts& bank_counts();

}  // namespace sim

std::byte* shared_memory();
void copy_async(std::byte* to, const void* from, bool valid);
void commit_copies();

template <int pending>
void wait_for_copies() {
  sim::wait_for_copies(pending);
}

template <bool transposed>
void load_matrices(std::span<std::uint32_t, 4> to, const std::byte* row) {
  sim::load_matrices(to, row, transposed);
}

template <class T>
void multiply_add(std::span<float, 4> sums, std::span<const std::uint32_t, 4> a, std::uint32_t b0,
                  std::uint32_t b1) {
  sim::multiply_add(std::is_same_v<T, __nv_bfloat16> ? Precision::bf16 : Precision::fp16, sums, a,
                    b0, b1);
}

}  // namespace muonbench::cuda
