#include "kernels/step/grouping.hpp"

#include <algorithm>

#include "kernels/step/matrix_step.hpp"

namespace muonbench {

// A GPU wants the whole batch at once. A CPU wants each thread's matrices to stay in its cache.
Plan grouping_for(const DeviceInfo& device, const NewtonSchulzSpec& spec, Index budget,
                  const Hyperparameters& h) {
  constexpr Index elements_a_thread = 1 << 16;
  constexpr Index safe_library_batch = 1 << 15;  // cuBLASLt has been known to stop at 2^16
  const Index each = std::max<Index>(1, elements_a_thread / spec.shape.matrix_elements());
  const Index wanted = device.is_host ? each * device.processors : safe_library_batch;
  const MatrixBatch one{&descriptor_of(Method::muon), spec, {.group = 1}, h};
  const Index fits = budget / MatrixStep::workspace_bytes(one, device.side_multiple);
  const Index most = std::clamp<Index>(std::min(wanted, fits), 1, spec.shape.batch);
  // Groups of about one size, so that a GPU's last one is not nearly empty.
  return {.group =
              device.is_host ? most : ceil_div(spec.shape.batch, ceil_div(spec.shape.batch, most))};
}

}  // namespace muonbench
