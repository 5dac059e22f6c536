/* Newton-Schulz in fp32 through BLAS, as a subject for muonbench. From the repository's root:
 *
 *   cc -O2 -shared -fPIC -Ikernels/include/muonbench docs/examples/cpu_kernel.c \
 *     -lopenblas -lm -o mine.so
 *   build/muonbench run --device cpu --impl builtin,./mine.so --shape 256x1024
 */
#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "muonbench_kernel.h"

struct plan {
  const struct muonbench_case* task;
  float workspace[]; /* two rows x rows matrices, then a rows x cols one */
};

int muonbench_version(void) { return MUONBENCH_KERNEL_VERSION; }

int muonbench_prepare(const struct muonbench_case* task, void** plan, char* message,
                      size_t message_size) {
  if (strcmp(task->kernel, "newton_schulz") != 0 || strcmp(task->device, "cpu") != 0 ||
      strcmp(task->dtype, "fp32") != 0 || strcmp(task->normalize, "frobenius") != 0 ||
      strcmp(task->eps_mode, "clamp") != 0 || task->transpose) {
    (void)snprintf(message, message_size, "only wide fp32 Newton-Schulz on the CPU, by Frobenius");
    return MUONBENCH_UNSUPPORTED;
  }
  const size_t floats = task->rows * (2 * task->rows + task->cols);
  struct plan* made = malloc(sizeof(struct plan) + floats * sizeof(float));
  if (made == NULL) return MUONBENCH_ERROR;
  made->task = task;
  *plan = made;
  return MUONBENCH_OK;
}

static void orthogonalise(struct plan* plan, const float* g, float* x) {
  const struct muonbench_case* task = plan->task;
  const int k = (int)task->rows;
  const int n = (int)task->cols;
  const size_t square = (size_t)k * k;
  const size_t size = (size_t)k * n;
  float* gram = plan->workspace;
  float* poly = gram + square;
  float* old_x = poly + square;

  double squares = 0;
  for (size_t i = 0; i < size; ++i) squares += (double)g[i] * g[i];
  const double scale = 1 / fmax(task->norm_factor * sqrt(squares), task->eps);
  for (size_t i = 0; i < size; ++i) x[i] = (float)(g[i] * scale);

  /* X <- aX + (bA + cA^2)X with A = XX^T */
  for (size_t step = 0; step < (size_t)task->steps; ++step) {
    const double* abc = task->coefficients + 3 * step;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, k, k, n, 1, x, n, x, n, 0, gram, k);
    memcpy(poly, gram, square * sizeof(float));
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, k, k, k, (float)abc[2], gram, k, gram, k,
                (float)abc[1], poly, k);
    memcpy(old_x, x, size * sizeof(float));
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, k, n, k, 1, poly, k, old_x, n,
                (float)abc[0], x, n);
  }
}

int muonbench_run(void* plan, const struct muonbench_buffers* buffers) {
  const struct muonbench_case* task = ((struct plan*)plan)->task;
  for (int64_t matrix = 0; matrix < task->batch; ++matrix) {
    const int64_t start = matrix * task->rows * task->cols;
    orthogonalise(plan, (const float*)buffers->input + start, (float*)buffers->output + start);
  }
  return MUONBENCH_OK;
}

void muonbench_release(void* plan) { free(plan); }
