#include "kernels/cpu/cpu_device.hpp"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include <cblas.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cpu/cache_lines.hpp"
#include "kernels/cpu/multiply.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/scaling.hpp"
#include "kernels/cpu/update.hpp"

namespace muonbench {
namespace {

std::string processor_model() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    const auto colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown processor";
}

// The kernel gives the cache that one core reaches; sysconf gives the whole package's.
Index last_level_cache_bytes() {
  for (const char* level : {"index3", "index2"}) {
    std::ifstream size(std::string("/sys/devices/system/cpu/cpu0/cache/") + level + "/size");
    if (Index kibibytes = 0; size >> kibibytes) return kibibytes << 10;
  }
  return Index{32} << 20;
}

template <class Body>
void for_byte_ranges(Index bytes, Body body) {
  cpu::parallel_ranges(bytes, bytes / 4, [&](Index first, Index last) {
    if (last > first) body(first, static_cast<std::size_t>(last - first));
  });
}

class CpuDevice final : public Device {
 public:
  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  std::optional<Index> free_bytes() override { return std::nullopt; }
  Sensors read_sensors() override { return {}; }

  void* allocate(Index bytes) override {
    constexpr Index huge_page = 2 << 20;
    const Index alignment = bytes >= huge_page ? huge_page : 256;
    void* memory = std::aligned_alloc(alignment, round_up(bytes, alignment));
    if (memory == nullptr) throw OutOfDeviceMemory("the host is out of memory");
    if (alignment == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint
    return memory;
  }
  void release(void* memory) noexcept override { std::free(memory); }
  void upload(void* to, const void* host, Index bytes) override { copy(to, host, bytes); }
  void download(void* host, const void* from, Index bytes) override { copy(host, from, bytes); }
  void copy(void* to, const void* from, Index bytes) override {
    for_byte_ranges(bytes, [&](Index first, std::size_t count) {
      std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first, count);
    });
  }
  void fill(void* to, std::uint8_t byte, Index bytes) override {
    for_byte_ranges(bytes, [&](Index first, std::size_t count) {
      std::memset(static_cast<char*>(to) + first, byte, count);
    });
  }

  void multiply(const Product& product) override {
    const Product stored = product.with_stored_output();
    implementation_for(products_, stored).run(stored);
  }
  void reduce(const Reduction& reduction) override { cpu::reduce(reduction, partial_sums_); }
  void convert(const Conversion& conversion) override { cpu::convert(conversion); }
  void update(const Update& update) override { cpu::update(update); }
  void blend(const Blend& blend) override { cpu::blend(blend); }
  void sum_gradient_squares(const Pieces& pieces, double* squares) override {
    cpu::sum_gradient_squares(pieces, squares);
  }

  [[nodiscard]] const ProductTable& product_table() const override { return products_; }

  Work record(const Work& work) override { return work; }

  double time(const Work& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  void wait() override {}

  void flush_cache() override {
    flush_.resize(2 * info_.cache_bytes);
    cpu::read_cache_lines(flush_);
  }

  void profile(const std::string& /*name*/, const Work& work) override { work(); }
  // Idle OpenMP threads spin for milliseconds.
  void rest() override { omp_pause_resource_all(omp_pause_soft); }
  void* native_stream() override { return nullptr; }

 private:
  DeviceInfo info_{.kind = "cpu",
                   .model = processor_model(),
                   .is_host = true,
                   .processors = omp_get_max_threads(),
                   .memory_bytes = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE),
                   .cache_bytes = last_level_cache_bytes(),
                   .libraries = {{"openblas", openblas_get_config()}}};
  std::vector<float> staging_;
  ProductTable products_{cpu::library_products(staging_)};
  std::vector<double> partial_sums_;
  std::vector<std::byte> flush_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device() { return std::make_unique<CpuDevice>(); }

}  // namespace muonbench
