#include <cblas.h>
#include <cublas_v2.h>
#include <cusolverDn.h>
#define LAPACK_COMPLEX_CPP
#define HAVE_LAPACK_CONFIG_H
#include <lapacke.h>

#include "kernels/cuda/sim/machine.hpp"

// Stand-ins for the calls of cuBLAS and cuSOLVER that the reference makes. With MUONBENCH_SIM_FAIL
// set to wrong_product:N, wrong_values:N or wrong_vectors:N, the Nth such result is slightly wrong.

// NOLINTBEGIN(readability-identifier-naming): the libraries' own names
struct cublasContext {
  cudaStream_t stream = nullptr;
};
struct cusolverDnContext {
  cudaStream_t stream = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace muonbench::cuda::sim {
namespace {

constexpr int work_wanted = 64;

cublasStatus_t blas_call(const char* name, const std::function<void()>& body) {
  return library_call(name, body) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
cusolverStatus_t solver_call(const char* name, const std::function<void()>& body) {
  return library_call(name, body) ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

void require_matrix(const double* data, int rows, int cols, int leading) {
  require(rows > 0 && cols > 0 && leading >= rows, "a leading dimension is too small");
  require(is_device_range(data, (std::size_t{1} * (cols - 1) * leading + rows) * sizeof(double)),
          "an operand leaves its allocation");
}

void require_solver_arrays(const double* work, int work_size, const int* info) {
  require(work_size >= work_wanted, "the workspace is smaller than was asked for");
  require_matrix(work, work_size, 1, work_size);
  require(is_device_range(info, sizeof *info), "the info is not on the device");
}

void maybe_spoil(const char* failure, double& entry) {
  if (failure_injected(failure)) entry *= 1 + 1e-5;
}

}  // namespace
}  // namespace muonbench::cuda::sim

namespace sim = muonbench::cuda::sim;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return sim::blas_call(__func__, [&] { *handle = new cublasContext; });
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return sim::blas_call(__func__, [&] { delete handle; });
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return sim::blas_call(__func__, [&] { handle->stream = stream; });
}

cublasStatus_t cublasDgemm(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                           int m, int n, int k, const double* alpha, const double* a, int lda,
                           const double* b, int ldb, const double* beta, double* c, int ldc) {
  return sim::blas_call(__func__, [&] {
    const bool flip_a = on_a == CUBLAS_OP_T;
    const bool flip_b = on_b == CUBLAS_OP_T;
    sim::require_matrix(a, flip_a ? k : m, flip_a ? m : k, lda);
    sim::require_matrix(b, flip_b ? n : k, flip_b ? k : n, ldb);
    sim::require_matrix(c, m, n, ldc);
    sim::enqueue(handle->stream, [=, scale = *alpha, kept = *beta](bool) {
      cblas_dgemm(CblasColMajor, flip_a ? CblasTrans : CblasNoTrans,
                  flip_b ? CblasTrans : CblasNoTrans, m, n, k, scale, a, lda, b, ldb, kept, c, ldc);
      sim::maybe_spoil("wrong_product", c[0]);
    });
  });
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return sim::solver_call(__func__, [&] { *handle = new cusolverDnContext; });
}
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  return sim::solver_call(__func__, [&] { delete handle; });
}
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return sim::solver_call(__func__, [&] { handle->stream = stream; });
}

cusolverStatus_t cusolverDnDsyevd_bufferSize(cusolverDnHandle_t /*handle*/,
                                             cusolverEigMode_t /*mode*/, cublasFillMode_t /*fill*/,
                                             int /*n*/, const double* /*a*/, int /*lda*/,
                                             const double* /*w*/, int* work_size) {
  return sim::solver_call(__func__, [&] { *work_size = sim::work_wanted; });
}

cusolverStatus_t cusolverDnDsyevd(cusolverDnHandle_t handle, cusolverEigMode_t mode,
                                  cublasFillMode_t fill, int n, double* a, int lda, double* w,
                                  double* work, int work_size, int* info) {
  return sim::solver_call(__func__, [&] {
    sim::require_matrix(a, n, n, lda);
    sim::require_matrix(w, n, 1, n);
    sim::require_solver_arrays(work, work_size, info);
    sim::enqueue(handle->stream, [=](bool) {
      *info = LAPACKE_dsyevd(LAPACK_COL_MAJOR, mode == CUSOLVER_EIG_MODE_VECTOR ? 'V' : 'N',
                             fill == CUBLAS_FILL_MODE_LOWER ? 'L' : 'U', n, a, lda, w);
      sim::maybe_spoil("wrong_values", w[n - 1]);
      sim::maybe_spoil("wrong_vectors", a[0]);
    });
  });
}

cusolverStatus_t cusolverDnDgesvd_bufferSize(cusolverDnHandle_t /*handle*/, int /*m*/, int /*n*/,
                                             int* work_size) {
  return sim::solver_call(__func__, [&] { *work_size = sim::work_wanted; });
}

cusolverStatus_t cusolverDnDgesvd(cusolverDnHandle_t handle, signed char u_job, signed char vt_job,
                                  int m, int n, double* a, int lda, double* s, double* u, int ldu,
                                  double* vt, int ldvt, double* work, int work_size,
                                  double* /*unconverged*/, int* info) {
  return sim::solver_call(__func__, [&] {
    sim::require(m >= n, "gesvd takes no wide matrix");
    sim::require(u_job == 'S' && vt_job == 'S', "only the thin decomposition is simulated");
    sim::require_matrix(a, m, n, lda);
    sim::require_matrix(s, n, 1, n);
    sim::require_matrix(u, m, n, ldu);
    sim::require_matrix(vt, n, n, ldvt);
    sim::require_solver_arrays(work, work_size, info);
    sim::enqueue(handle->stream, [=](bool) {
      *info = LAPACKE_dgesdd(LAPACK_COL_MAJOR, 'S', m, n, a, lda, s, u, ldu, vt, ldvt);
      sim::maybe_spoil("wrong_values", s[0]);
      sim::maybe_spoil("wrong_vectors", u[m * (n - 1)]);
    });
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
