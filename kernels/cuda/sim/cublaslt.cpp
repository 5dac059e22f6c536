#include <cstdint>

#include <cublasLt.h>

#include "kernels/cuda/gemm.hpp"
#include "kernels/cuda/sim/machine.hpp"
#include "kernels/cuda/sim/matmul.hpp"

// Stand-ins for the cuBLASLt calls that need a GPU. Descriptors, layouts and preferences are the
// real library's, and are read back here as its manual describes them: column-major.

// NOLINTNEXTLINE(readability-identifier-naming): cuBLASLt's own name
struct cublasLtContext {};

namespace muonbench::cuda::sim {
namespace {

template <class T>
T attribute(auto getter, auto descriptor, auto name) {
  T value{};
  std::size_t written = 0;
  require(getter(descriptor, name, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS,
          "an attribute could not be read");
  return value;
}

template <class T>
T attribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name) {
  return attribute<T>(cublasLtMatrixLayoutGetAttribute, layout, name);
}

/// One of A, B, C and D for the whole batch.
struct Operand {
  Matrix first;
  std::int64_t batch, stride;
  bool is_pointer_array;

  Operand(cublasLtMatrixLayout_t layout, const void* start)
      : first{.data = static_cast<std::byte*>(const_cast<void*>(start)),
              .rows = attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
              .cols = attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS),
              .leading = attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD)},
        batch(attribute<std::int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)),
        stride(attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)),
        is_pointer_array(Gemm::has_pointer_arrays() &&
                         attribute<std::uint32_t>(layout, batch_mode_attribute) ==
                             pointer_array_mode) {
    const auto code = attribute<std::uint32_t>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
    require(code == CUDA_R_32F || code == CUDA_R_16BF || code == CUDA_R_16F, "an unknown type");
    if (code != CUDA_R_32F) first.type = code == CUDA_R_16BF ? Storage::bf16 : Storage::fp16;
    const auto [data, type, rows, cols, leading] = first;
    require(rows > 0 && cols > 0 && leading >= rows, "a leading dimension is too small");
    require(leading * bytes_of(type) % 16 == 0 && rows * bytes_of(type) % 16 == 0,
            "columns that are no multiple of 16 bytes would leave the fast kernels");
    require(!is_pointer_array || is_device_range(data, batch * sizeof(void*)),
            "an array of pointers is not on the device");
  }

  /// An array of pointers can be read only when the stream has come to the call.
  [[nodiscard]] Matrix operator[](std::int64_t i) const {
    Matrix matrix = first;
    matrix.data = is_pointer_array ? reinterpret_cast<std::byte**>(first.data)[i]
                                   : first.data + i * stride * bytes_of(first.type);
    return matrix;
  }
};

constexpr int in_place_only = 4;  // a word of an algorithm, after the four alignments

struct Call {
  Operand a, b, c, d;
  Matmul matmul;
  std::int32_t compute;
  cublasLtMatmulAlgo_t algorithm;

  void check_description() const {
    const std::int64_t depth = matmul.transpose_a ? a.first.rows : a.first.cols;
    require((matmul.transpose_a ? a.first.cols : a.first.rows) == d.first.rows &&
                (matmul.transpose_b ? b.first.rows : b.first.cols) == d.first.cols &&
                (matmul.transpose_b ? b.first.cols : b.first.rows) == depth &&
                c.first.rows == d.first.rows && c.first.cols == d.first.cols,
            "the sizes do not fit");
    require(d.first.type == Storage::fp32
                ? compute == CUBLAS_COMPUTE_32F_PEDANTIC || compute == CUBLAS_COMPUTE_32F_FAST_TF32
                : compute == CUBLAS_COMPUTE_32F,
            "the compute type does not pin the precision");
    for (const Operand* operand : {&a, &b, &c}) {
      require(operand->first.type == d.first.type && operand->batch == d.batch &&
                  operand->is_pointer_array == d.is_pointer_array,
              "types or batches differ");
    }
    require(c.first.data == d.first.data || algorithm.data[in_place_only] == 0,
            "this algorithm needs C to be D");
    require(d.batch <= 65535, "some versions of cuBLASLt refuse a larger batch");
  }

  void check_addresses() const {
    std::vector<Matrix> results;
    for (std::int64_t i = 0; i < d.batch; ++i) {
      for (int word = 0; const Matrix& matrix : {a[i], b[i], c[i], d[i]}) {
        require(is_device_range(matrix.data, matrix.bytes()), "an operand leaves its allocation");
        require(reinterpret_cast<std::uintptr_t>(matrix.data) % algorithm.data[word++] == 0,
                "an operand is less aligned than the heuristic was told");
      }
      require(!d[i].overlaps(a[i]) && !d[i].overlaps(b[i]), "D aliases A or B");
      require(!d[i].overlaps(c[i]) || (c[i].data == d[i].data && c[i].leading == d[i].leading),
              "D partly aliases C");
      results.push_back(d[i]);
    }
    require(are_disjoint(results), "results of a batch overlap");
  }

  void run() const {
    check_addresses();
    for (std::int64_t i = 0; i < d.batch; ++i) matmul.run(a[i], b[i], c[i], d[i]);
  }
};

cublasStatus_t lt_call(const char* name, const std::function<void()>& body) {
  return library_call(name, body) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace
}  // namespace muonbench::cuda::sim

namespace sim = muonbench::cuda::sim;
using sim::require;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return sim::lt_call(__func__, [&] { *handle = new cublasLtContext; });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return sim::lt_call(__func__, [&] { delete handle; });
}

// An algorithm remembers the alignments that it was promised. The first works only in place.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t preference, int wanted, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  return sim::lt_call(__func__, [&] {
    const auto preferred = [&](cublasLtMatmulPreferenceAttributes_t name) {
      return sim::attribute<std::uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference, name);
    };
    require(!sim::is_capturing(), "algorithms are to be found before capture");
    require(preferred(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) ==
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
            "split-K could reduce in the output type");
    *found = sim::failure_injected("no_algorithm") ? 0 : std::min(wanted, 3);
    cublasLtMatmulHeuristicResult_t result{};
    result.algo = {{preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                    preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                    preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                    preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}};
    std::fill_n(results, *found, result);
    const int in_place = sim::failure_injected("only_in_place") ? *found : 1;
    for (int i = 0; i < in_place; ++i) results[i].algo.data[sim::in_place_only] = 1;
  });
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                 cublasLtMatmulAlgoCapAttributes_t name,
                                                 void* value, size_t size, size_t* written) {
  return sim::lt_call(__func__, [&] {
    require(name == CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT && size == sizeof(std::int32_t),
            "an unknown capability");
    *static_cast<std::int32_t*>(value) = algorithm->data[sim::in_place_only] == 0 ? 1 : 0;
    *written = size;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  return sim::lt_call(__func__, [&] {
    const auto setting = [&](cublasLtMatmulDescAttributes_t name) {
      return sim::attribute<std::int32_t>(cublasLtMatmulDescGetAttribute, operation, name);
    };
    require(setting(CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F,
            "alpha and beta are not floats");
    require(sim::is_device_range(workspace, workspace_bytes), "the workspace is not on the device");
    require(algorithm != nullptr, "without an algorithm the heuristic would run on every call");
    const std::int32_t compute = setting(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
    const sim::Call call{{a_layout, a},
                         {b_layout, b},
                         {c_layout, c},
                         {d_layout, d},
                         {.transpose_a = setting(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T,
                          .transpose_b = setting(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T,
                          .tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32,
                          .alpha = *static_cast<const float*>(alpha),
                          .beta = *static_cast<const float*>(beta)},
                         compute,
                         *algorithm};
    call.check_description();
    sim::enqueue(stream, [call](bool) { call.run(); });
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
