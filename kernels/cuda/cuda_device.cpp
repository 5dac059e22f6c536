#include "kernels/cuda/cuda_device.hpp"

#include <array>

#include <nvtx3/nvToolsExt.h>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/nvml.hpp"
#include "kernels/cuda/products.hpp"

namespace muonbench::cuda {
namespace {

#ifdef MUONBENCH_CUDA_SIM
constexpr bool simulated = true;
#else
constexpr bool simulated = false;
#endif

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;

class Range {
 public:
  explicit Range(const char* name) { nvtxRangePushA(name); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nvtxRangePop(); }
};

const char* range_name(Role role) {
  if (role == Role::gram) return "XX^T";
  return role == Role::update ? "update" : "polynomial";
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// Without a driver the count is left unwritten; the driver's version tells "none" from "too old".
int find_gpu(int ordinal) {
  int driver = 0;
  MUONBENCH_CUDA(cudaDriverGetVersion(&driver));
  if (driver == 0) throw DeviceError("no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw DeviceError("the NVIDIA driver supports CUDA " + version_text(driver) +
                      ", and this build needs " + version_text(CUDART_VERSION));
  }
  check(status, "cudaGetDeviceCount");
  if (ordinal >= count || count == 0)
    throw DeviceError("the number of GPUs is " + std::to_string(count));
  return ordinal >= 0 ? ordinal : gpu_in_turn(ordinal) % count;
}

DeviceInfo describe(int ordinal) {
  cudaDeviceProp properties{};
  MUONBENCH_CUDA(cudaGetDeviceProperties(&properties, ordinal));
  int driver = 0;
  MUONBENCH_CUDA(cudaDriverGetVersion(&driver));
  return {.kind = simulated ? "cuda-sim" : "cuda",
          .ordinal = ordinal,
          .model = static_cast<const char*>(properties.name),
          .has_clock = !simulated,
          .processors = properties.multiProcessorCount,
          .memory_bytes = static_cast<Index>(properties.totalGlobalMem),
          .cache_bytes = properties.l2CacheSize,
          .side_multiple = 8,  // 16-byte rows in every type
          .libraries = {{"cuda_driver", version_text(driver)},
                        {"cuda_runtime", version_text(CUDART_VERSION)},
                        {"cublaslt", std::to_string(cublasLtGetVersion())},
                        {"compute_capability", std::to_string(properties.major) + "." +
                                                   std::to_string(properties.minor)}}};
}

std::string pci_bus_id(int ordinal) {
  std::array<char, 32> id{};
  MUONBENCH_CUDA(cudaDeviceGetPCIBusId(id.data(), id.size(), ordinal));
  return id.data();
}

// A blocking stream, so that a user's kernel on the default stream is still ordered and timed.
Stream make_stream() {
  cudaStream_t stream = nullptr;
  MUONBENCH_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamDefault));
  return Stream(stream);
}

Event make_event() {
  cudaEvent_t event = nullptr;
  MUONBENCH_CUDA(cudaEventCreateWithFlags(&event, cudaEventDefault));
  return Event(event);
}

/// Where the operation writes, if all that it does is to widen whole matrices to fp32. Or else
/// null.
void* plain_fp32_copy(const Operation& operation) {
  const auto* cast = std::get_if<Conversion>(&operation);
  const bool is_plain = cast != nullptr && cast->scale == nullptr && cast->alpha == 1 &&
                        cast->diagonal == 0 && cast->out.is_dense() &&
                        cast->out.type == Storage::fp32 && cast->out.shape() == cast->in.shape() &&
                        pack_aligned(cast->out.data);
  return is_plain ? cast->out.data : nullptr;
}

class CudaDevice final : public Device {
 public:
  /// The GPU must be the current one.
  CudaDevice(int ordinal, cudaStream_t lent)
      : info_(describe(ordinal)),
        nvml_(pci_bus_id(ordinal)),
        own_stream_(lent == nullptr ? make_stream() : nullptr),
        stream_(lent == nullptr ? own_stream_.get() : lent) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  Sensors read_sensors() override { return nvml_.read(); }
  std::optional<Index> free_bytes() override {
    select();
    std::size_t free = 0;
    std::size_t total = 0;
    MUONBENCH_CUDA(cudaMemGetInfo(&free, &total));
    return static_cast<Index>(free);
  }

  void* allocate(Index bytes) override {
    select();
    return allocate_memory(bytes).release();
  }
  void release(void* memory) noexcept override {
    static_cast<void>(cudaStreamSynchronize(stream_));  // queued work may still use it
    Memory::deleter_type{}(memory);
  }
  void upload(void* to, const void* host, Index bytes) override {
    MUONBENCH_CUDA(cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, stream()));
    wait();
  }
  void download(void* host, const void* from, Index bytes) override {
    MUONBENCH_CUDA(cudaMemcpyAsync(host, from, bytes, cudaMemcpyDeviceToHost, stream()));
    wait();
  }
  void copy(void* to, const void* from, Index bytes) override {
    MUONBENCH_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()));
  }
  void fill(void* to, std::uint8_t byte, Index bytes) override {
    MUONBENCH_CUDA(cudaMemsetAsync(to, byte, bytes, stream()));
  }

  void multiply(const Product& product) override {
    const Range range(range_name(product.role));
    const Product stored = product.with_stored_output();
    implementation_for(product_table(), stored).run(stored);
  }
  // The fused kernel takes the products at the end of the chain, with the shifts between them. What
  // normalises comes before those, and a cast of the result may come after.
  void run_chain(std::span<const Operation> chain) override {
    std::size_t end = chain.size();
    while (end > 0 && !std::holds_alternative<Product>(chain[end - 1])) --end;
    std::size_t first = end;
    for (std::size_t i = end; i-- > 0;) {
      if (const auto* shift = std::get_if<Conversion>(&chain[i]); shift && !shift->scale) continue;
      const auto* product = std::get_if<Product>(&chain[i]);
      if (product == nullptr ||
          implementation_for(products_, product->with_stored_output()).name != Products::fused)
        break;
      first = i;
    }
    Device::run_chain(chain.first(first));
    if (first < end) {
      const Range range("fused steps");
      void* result = end < chain.size() ? plain_fp32_copy(chain[end]) : nullptr;
      run_fused_chain(queue(), chain.subspan(first, end - first), result);
      if (result != nullptr) ++end;
    }
    Device::run_chain(chain.subspan(end));
  }
  void reduce(const Reduction& reduction) override {
    const Range range("norm");
    cuda::reduce(queue(), reduction);
  }
  void convert(const Conversion& conversion) override {
    const Range range("scale and cast");
    cuda::convert(queue(), conversion);
  }
  void update(const Update& update) override {
    const Range range("optimizer step");
    cuda::update(queue(), update);
  }
  void advance_momentum(const MomentumPass& pass) override {
    const Range range("momentum");
    cuda::advance_momentum(queue(), pass);
  }
  void sum_lanes(const LaneSums& sums) override {
    const Range range("lane norms");
    cuda::sum_lanes(queue(), sums);
  }
  void scale_lanes(const LaneScaling& scaling) override {
    const Range range("lane factors");
    cuda::scale_lanes(queue(), scaling);
  }
  void sum_gradient_squares(const TensorChunks& chunks, double* squares) override {
    const Range range("gradient norm");
    cuda::sum_gradient_squares(queue(), chunks, squares);
  }

  [[nodiscard]] const ProductTable& product_table() const override {
    select();  // its candidates come from the current GPU
    return products_;
  }

  Work record(const Work& work) override {
    const Graph graph = capture(work);
    cudaGraphExec_t executable = nullptr;
    MUONBENCH_CUDA(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0));
    const std::shared_ptr<CUgraphExec_st> owned(executable, Destroy<cudaGraphExecDestroy>{});
    return [this, owned] { MUONBENCH_CUDA(cudaGraphLaunch(owned.get(), stream())); };
  }

  double time(const Work& work) override {
    hold(queue());  // or the span would begin with the host's launch latency
    MUONBENCH_CUDA(cudaEventRecord(start_.get(), stream()));
    work();
    MUONBENCH_CUDA(cudaEventRecord(stop_.get(), stream()));
    wait();
    float milliseconds = 0;
    MUONBENCH_CUDA(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return milliseconds / 1e3;
  }

  void wait() override { MUONBENCH_CUDA(cudaStreamSynchronize(stream())); }

  void flush_cache() override {
    const Index bytes = 2 * info_.cache_bytes;
    if (!flush_) flush_.reset(allocate(bytes));
    fill(flush_.get(), 0, bytes);
  }

  void profile(const std::string& name, const Work& work) override {
    wait();
    const Range range(name.c_str());
    work();
    wait();
  }
  // A foreign kernel may have left work on streams of its own.
  void release_threads() override {
    select();
    MUONBENCH_CUDA(cudaDeviceSynchronize());
  }
  void* native_stream() override { return stream(); }

 private:
  // A sweep can cover several GPUs, and CUDA acts on whichever was chosen last.
  void select() const { MUONBENCH_CUDA(cudaSetDevice(info_.ordinal)); }
  cudaStream_t stream() {
    select();
    return stream_;
  }
  Queue queue() { return {stream(), info_.processors, workspace_.get()}; }

  Graph capture(const Work& work) {
    MUONBENCH_CUDA(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal));
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      // A stream that is left capturing would fail every later case.
      if (cudaStreamEndCapture(stream_, &graph) == cudaSuccess) Graph::deleter_type{}(graph);
      static_cast<void>(cudaGetLastError());
      throw;
    }
    MUONBENCH_CUDA(cudaStreamEndCapture(stream_, &graph));
    return Graph(graph);
  }

  DeviceInfo info_;
  Nvml nvml_;
  Stream own_stream_;
  cudaStream_t stream_;
  Event start_ = make_event();
  Event stop_ = make_event();
  Memory workspace_ = allocate_memory(Queue::workspace_bytes);
  Memory flush_;
  Gemm gemm_;
  ProductTable products_{library_products(queue(), gemm_), full_products(queue(), gemm_),
                         tile_products(queue(), gemm_), triangle_products(queue()),
                         fused_products(queue())};
};

}  // namespace

std::unique_ptr<Device> make_device(int ordinal, void* stream) {
  ordinal = find_gpu(ordinal);
  MUONBENCH_CUDA(cudaSetDevice(ordinal));
  return std::make_unique<CudaDevice>(ordinal, static_cast<cudaStream_t>(stream));
}

}  // namespace muonbench::cuda
