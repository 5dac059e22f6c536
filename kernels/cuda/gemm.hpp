#pragma once

#include <array>
#include <map>
#include <vector>

#include <cublasLt.h>

#include "kernels/cuda/runtime.hpp"

namespace muonbench::cuda {

// Toolkits before 12.9 lack CUBLASLT_MATRIX_LAYOUT_BATCH_MODE and its values, and a newer library
// may still be found at run time.
inline const auto batch_mode_attribute = static_cast<cublasLtMatrixLayoutAttribute_t>(8);
inline constexpr std::uint32_t pointer_array_mode = 1;

/// General products through cuBLASLt, the only interface that has D apart from C and so fuses
/// each sum. Descriptors and algorithms are looked up once for each shape.
class Gemm {
 public:
  Gemm();

  enum class Batch : std::uint8_t { strided, pointer_array };
  /// In device memory: for each operand, the address of every matrix of the batch.
  struct PointerArrays {
    void** left;
    void** right;
    void** add;  ///< unread where there is no addend
    void** out;
  };

  /// `product` has an untransposed result. An algorithm past the list's end means the first.
  void run(const Queue& queue, const Product& product);
  /// Here the views give only sizes and alignment.
  void run(const Queue& queue, const Product& product, const PointerArrays& arrays);
  /// Only a pointer array can have none.
  [[nodiscard]] int algorithm_count(const Product& product, Batch batch = Batch::strided);
  [[nodiscard]] static bool has_pointer_arrays();

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  struct Setup {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    std::array<Layout, 4> layouts;  ///< A, B, C, D
    std::vector<cublasLtMatmulAlgo_t> algorithms;
    bool in_place = false;  ///< the algorithms need C to be D, so the addend is copied there first
  };
  using Key = std::array<Index, 34>;

  static Layout layout_of(const View& view, Batch batch);
  const Setup& setup_for(const Product& product, Batch batch);
  [[nodiscard]] std::vector<cublasLtMatmulAlgo_t> find_algorithms(const Setup& setup,
                                                                  const Product& product) const;
  void call(const Queue& queue, const Setup& setup, const Product& product,
            const std::array<void*, 4>& data) const;

  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  std::map<Key, Setup> setups_;
};

}  // namespace muonbench::cuda
