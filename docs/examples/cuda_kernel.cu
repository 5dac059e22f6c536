// Lion in fp32 as a subject for muonbench. From the repository's root:
//
//   cd docs/examples
//   nvcc -shared -Xcompiler -fPIC -I../../kernels/include/muonbench cuda_kernel.cu -o mine.so
//   muonbench run --device cuda --kernel lion --impl builtin,./mine.so --shape 100000000

#include <cstdio>
#include <string_view>

#include "muonbench_kernel.h"

namespace {

struct Lion {
  int64_t count;
  float lr, decay, beta1, beta2;
};

__global__ void lion_step(Lion lion, float* params, const float* grads, float* momenta) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= lion.count) return;
  const float g = grads[i];
  const float m = momenta[i];
  const float blend = lion.beta1 * m + (1 - lion.beta1) * g;
  const float sign = blend == 0 ? 0.0F : copysignf(1.0F, blend);
  params[i] = params[i] * lion.decay - lion.lr * sign;
  momenta[i] = lion.beta2 * m + (1 - lion.beta2) * g;
}

}  // namespace

int muonbench_version() { return MUONBENCH_KERNEL_VERSION; }

int muonbench_prepare(const muonbench_case* task, void** plan, char* message, size_t message_size) {
  using Word = std::string_view;
  if (Word(task->kernel) != "lion" || Word(task->device) != "cuda" || Word(task->dtype) != "fp32" ||
      Word(task->state_dtype) != "fp32") {
    static_cast<void>(std::snprintf(message, message_size, "only fp32 Lion on a GPU"));
    return MUONBENCH_UNSUPPORTED;
  }
  if (const cudaError_t status = cudaSetDevice(task->ordinal); status != cudaSuccess) {
    static_cast<void>(std::snprintf(message, message_size, "%s", cudaGetErrorString(status)));
    return MUONBENCH_ERROR;
  }
  *plan = new Lion{task->batch * task->rows * task->cols, static_cast<float>(task->lr),
                   static_cast<float>(1 - task->lr * task->weight_decay),
                   static_cast<float>(task->beta1), static_cast<float>(task->beta2)};
  return MUONBENCH_OK;
}

int muonbench_run(void* plan, const muonbench_buffers* buffers) {
  const Lion& lion = *static_cast<const Lion*>(plan);
  constexpr int threads = 256;
  const auto blocks = static_cast<unsigned>((lion.count + threads - 1) / threads);
  lion_step<<<blocks, threads, 0, static_cast<cudaStream_t>(buffers->stream)>>>(
      lion, static_cast<float*>(buffers->output), static_cast<const float*>(buffers->input),
      static_cast<float*>(buffers->state[0]));
  return cudaGetLastError() == cudaSuccess ? MUONBENCH_OK : MUONBENCH_ERROR;
}

void muonbench_release(void* plan) { delete static_cast<Lion*>(plan); }
