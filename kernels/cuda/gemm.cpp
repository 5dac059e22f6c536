#include "kernels/cuda/gemm.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "kernels/cuda/kernels.hpp"

#define MUONBENCH_CUBLAS(call) check_cublas((call), #call)

namespace muonbench::cuda {
namespace {

constexpr int algorithms_wanted = 4;

void check_cublas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = callee(call) + ": " + cublasLtGetStatusString(status);
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfDeviceMemory(message);
  throw DeviceError(message);
}

// cuBLAS is column-major, so it sees each of our matrices transposed. It is therefore asked for
// out^T = right^T left^T: these are its A, B, C and D. Without an addend, beta is 0 and C unread.
std::array<View, 4> operands(const Product& p) {
  return {p.right, p.left, p.add ? p.add : p.out, p.out};
}

cudaDataType data_type(Storage storage) {
  if (storage == Storage::bf16) return CUDA_R_16BF;
  return storage == Storage::fp16 ? CUDA_R_16F : CUDA_R_32F;
}

cublasComputeType_t compute_type(Precision precision) {
  if (precision == Precision::fp32) return CUBLAS_COMPUTE_32F_PEDANTIC;  // never tensor cores
  return precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

// The largest power of two, up to 256, that divides the address of every matrix of the batch.
std::uint32_t alignment_of(const View& view) {
  const auto stride = static_cast<std::uintptr_t>(view.batch_stride * bytes_of(view.type));
  const std::uintptr_t bits =
      reinterpret_cast<std::uintptr_t>(view.data) | (view.batch > 1 ? stride : 0) | 256U;
  return static_cast<std::uint32_t>(bits & (~bits + 1));
}

// The heuristic sees no pointers, so it cannot know that D is apart from C.
bool works_out_of_place(const cublasLtMatmulAlgo_t& algorithm) {
  std::int32_t supported = 0;
  std::size_t written = 0;
  MUONBENCH_CUBLAS(cublasLtMatmulAlgoCapGetAttribute(&algorithm,
                                                     CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                                                     &supported, sizeof supported, &written));
  return supported != 0;
}

[[noreturn]] void refuse(const Product& product) {
  throw DeviceError("cuBLASLt has no algorithm for a " + std::to_string(product.out.rows) + "x" +
                    std::to_string(product.out.cols) + " product of depth " +
                    std::to_string(product.depth()) + " in this precision");
}

}  // namespace

Gemm::Gemm() {
  cublasLtHandle_t handle = nullptr;
  MUONBENCH_CUBLAS(cublasLtCreate(&handle));
  handle_.reset(handle);
}

Gemm::Layout Gemm::layout_of(const View& view, Batch batch) {
  if (view.batch > std::numeric_limits<std::int32_t>::max()) {
    throw DeviceError("cuBLASLt takes fewer than 2^31 matrices in a batch");
  }
  const View stored = view.stored();
  cublasLtMatrixLayout_t layout = nullptr;
  MUONBENCH_CUBLAS(cublasLtMatrixLayoutCreate(&layout, data_type(view.type), stored.cols,
                                              stored.rows, stored.leading));
  Layout owned(layout);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    MUONBENCH_CUBLAS(cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(view.batch));
  if (batch == Batch::pointer_array) {
    set(batch_mode_attribute, pointer_array_mode);
  } else if (view.batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{view.batch_stride});
  }
  return owned;
}

bool Gemm::has_pointer_arrays() { return cublasLtGetVersion() >= 120'900; }

std::vector<cublasLtMatmulAlgo_t> Gemm::find_algorithms(const Setup& setup,
                                                        const Product& product) const {
  cublasLtMatmulPreference_t preference = nullptr;
  MUONBENCH_CUBLAS(cublasLtMatmulPreferenceCreate(&preference));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owned(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    MUONBENCH_CUBLAS(
        cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value));
  };
  const auto [a, b, c, d] = operands(product);
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{Queue::workspace_bytes});
  // The other split-K schemes round partial sums to the output type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  // The heuristic assumes 256 bytes unless told, and a band need not start there.
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(c));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(d));

  std::array<cublasLtMatmulHeuristicResult_t, algorithms_wanted> results{};
  int found = 0;
  const auto& layouts = setup.layouts;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), setup.operation.get(), layouts[0].get(), layouts[1].get(), layouts[2].get(),
      layouts[3].get(), preference, algorithms_wanted, results.data(), &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  check_cublas(status, "cublasLtMatmulAlgoGetHeuristic");
  std::vector<cublasLtMatmulAlgo_t> algorithms;
  for (int i = 0; i < found; ++i) {
    if (results.at(i).state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(results.at(i).algo);
  }
  return algorithms;
}

const Gemm::Setup& Gemm::setup_for(const Product& product, Batch batch) {
  const std::array<View, 4> views = operands(product);
  Key key{static_cast<Index>(batch), Index{static_cast<bool>(product.add)}};
  auto* next = key.begin() + 2;
  for (const View& v : views) {
    next = std::ranges::copy(std::array<Index, 8>{static_cast<Index>(product.precision), v.batch,
                                                  v.rows, v.cols, v.leading, v.batch_stride,
                                                  Index{v.is_transposed}, alignment_of(v)},
                             next)
               .out;
  }
  if (const auto known = setups_.find(key); known != setups_.end()) return known->second;

  Setup setup;
  cublasLtMatmulDesc_t operation = nullptr;
  MUONBENCH_CUBLAS(
      cublasLtMatmulDescCreate(&operation, compute_type(product.precision), CUDA_R_32F));
  setup.operation.reset(operation);
  const auto orient = [&](cublasLtMatmulDescAttributes_t attribute, const View& view) {
    const std::int32_t value = view.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    MUONBENCH_CUBLAS(cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value));
  };
  orient(CUBLASLT_MATMUL_DESC_TRANSA, views[0]);
  orient(CUBLASLT_MATMUL_DESC_TRANSB, views[1]);
  std::ranges::transform(views, setup.layouts.begin(),
                         [&](const View& view) { return layout_of(view, batch); });

  setup.algorithms = find_algorithms(setup, product);
  if (product.add) std::erase_if(setup.algorithms, std::not_fn(works_out_of_place));
  if (setup.algorithms.empty() && product.add && batch == Batch::strided) {
    Product in_place = product;
    in_place.add = product.out;
    setup.layouts[2] = layout_of(product.out, batch);
    setup.algorithms = find_algorithms(setup, in_place);
    setup.in_place = true;
  }
  if (setup.algorithms.empty() && batch == Batch::strided) refuse(product);
  return setups_.emplace(key, std::move(setup)).first->second;
}

int Gemm::algorithm_count(const Product& product, Batch batch) {
  return static_cast<int>(setup_for(product, batch).algorithms.size());
}

void Gemm::call(const Queue& queue, const Setup& setup, const Product& product,
                const std::array<void*, 4>& data) const {
  const auto& [operation, layouts, algorithms, in_place] = setup;
  if (algorithms.empty()) refuse(product);
  const auto [a, b, c, d] = data;
  const auto alpha = static_cast<float>(product.alpha);
  const float beta = product.add ? static_cast<float>(product.beta) : 0.0F;
  const int chosen = product.plan.algorithm < std::ssize(algorithms) ? product.plan.algorithm : 0;
  MUONBENCH_CUBLAS(cublasLtMatmul(handle_.get(), operation.get(), &alpha, a, layouts[0].get(), b,
                                  layouts[1].get(), &beta, c, layouts[2].get(), d, layouts[3].get(),
                                  &algorithms[chosen], queue.workspace, Queue::workspace_bytes,
                                  queue.stream));
}

void Gemm::run(const Queue& queue, const Product& product) {
  const Setup& setup = setup_for(product, Batch::strided);
  const auto [a, b, c, d] = operands(product);
  if (setup.in_place) convert(queue, {.out = d, .in = c});
  call(queue, setup, product, {a.data, b.data, setup.in_place ? d.data : c.data, d.data});
}

void Gemm::run(const Queue& queue, const Product& product, const PointerArrays& arrays) {
  const auto untyped = [](void** array) { return static_cast<void*>(array); };
  call(queue, setup_for(product, Batch::pointer_array), product,
       {untyped(arrays.right), untyped(arrays.left), untyped(product.add ? arrays.add : arrays.out),
        untyped(arrays.out)});
}

}  // namespace muonbench::cuda
