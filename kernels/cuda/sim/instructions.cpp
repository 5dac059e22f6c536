#include "kernels/cuda/sim/instructions.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/cpu/elements.hpp"
#include "kernels/cuda/sim/block.hpp"
#include "kernels/cuda/sim/machine.hpp"
#include "kernels/cuda/sim/tensor_core.hpp"

namespace muonbench::cuda {
namespace sim {
namespace {

// Which lane holds which entry. The kernel follows the PTX manual's pictures. These shapes and
// strides are those of CuTe's MMA_Traits and Copy_Traits in CUTLASS 4.3, so that the kernel and
// the emulator cannot share one misreading.
struct Mode {
  int size;
  int stride;
};

/// For each lane and each of its values, the place in the matrix. The first mode varies fastest.
template <int values, std::size_t value_modes>
constexpr auto layout(std::array<Mode, 2> of_lane, std::array<Mode, value_modes> of_value) {
  const auto place = [](int index, const auto& modes) {
    int sum = 0;
    for (const auto [size, stride] : modes) {
      sum += index % size * stride;
      index /= size;
    }
    return sum;
  };
  std::array<std::array<std::uint8_t, values>, warp_lanes> places{};
  for (int lane = 0; lane < std::ssize(places); ++lane) {
    for (int value = 0; value < values; ++value)
      places[lane][value] = place(lane, of_lane) + place(value, of_value);
  }
  return places;
}

// SM80_16x8x16_*_TN. A place is m + 16k in A, n + 8k in B, and m + 16n in C.
constexpr auto a_layout = layout<8, 3>({{{4, 32}, {8, 1}}}, {{{2, 16}, {2, 8}, {2, 128}}});
constexpr auto b_layout = layout<4, 2>({{{4, 16}, {8, 1}}}, {{{2, 8}, {2, 64}}});
constexpr auto c_layout = layout<4, 2>({{{4, 32}, {8, 1}}}, {{{2, 16}, {2, 8}}});
// SM75_U32x4_LDSM_N and SM75_U16x8_LDSM_T, in 16-bit entries. Lane l's row is places 8l to 8l + 7.
constexpr auto plain_layout = layout<8, 2>({{{32, 2}, {1, 0}}}, {{{2, 1}, {4, 64}}});
constexpr auto transposed_layout = layout<8, 2>({{{4, 16}, {8, 1}}}, {{{2, 8}, {4, 64}}});

constexpr std::size_t chunk_bytes = 16;

// A phase takes one pass for each different chunk in its busiest group of four banks.
template <class Request>
void check_shared_rows(WarpOf<Request> lanes_of_warp) {
  constexpr std::size_t phase_lanes = 8;
  const std::span<const std::byte> shared = block_memory();
  for (std::size_t first = 0; first < warp_lanes; first += phase_lanes) {
    std::array<std::size_t, phase_lanes> chunks{};
    std::array<int, phase_lanes> passes{};
    for (std::size_t i = 0; i < phase_lanes; ++i) {
      const auto offset = static_cast<std::size_t>(lanes_of_warp[first + i].row - shared.data());
      require(offset < shared.size(), "an access lies outside the block's shared memory");
      require(offset % chunk_bytes == 0, "an access to shared memory is misaligned");
      chunks[i] = offset / chunk_bytes;
      if (std::count(chunks.begin(), chunks.begin() + i, chunks[i]) == 0)
        ++passes[chunks[i] % phase_lanes];
    }
    ++bank_counts().phases;
    bank_counts().conflicts += std::ranges::max(passes) - 1;
  }
}

struct CopyRequest {
  std::byte* row;
  const void* from;  ///< null for zeros
};

// Until the copy is waited for, its destination is NaN.
void start_copies(WarpOf<CopyRequest> warp) {
  check_shared_rows(warp);
  for (std::size_t lane = 0; lane < warp_lanes; ++lane) {
    const auto [row, from] = warp[lane];
    require(from == nullptr || is_device_range(from, chunk_bytes),
            "cp.async reads outside the device's memory");
    require(reinterpret_cast<std::uintptr_t>(from) % chunk_bytes == 0, "cp.async is misaligned");
    std::memset(row, 0xFF, chunk_bytes);
  }
}

struct LoadRequest {
  const std::byte* row;
  std::uint32_t* to;
};

template <const auto& places>
void load_rows(WarpOf<LoadRequest> warp) {
  check_shared_rows(warp);
  std::array<std::uint16_t, 8 * warp_lanes> entries{};
  for (std::size_t lane = 0; lane < warp_lanes; ++lane)
    std::memcpy(&entries[8 * lane], warp[lane].row, chunk_bytes);
  for (std::size_t lane = 0; lane < warp_lanes; ++lane) {
    std::array<std::uint16_t, 8> values{};
    std::ranges::transform(places[lane], values.begin(), [&](int at) { return entries[at]; });
    std::memcpy(warp[lane].to, values.data(), sizeof values);
  }
}

struct MultiplyRequest {
  float* sums;
  std::array<std::uint16_t, 8> a;
  std::array<std::uint16_t, 4> b;
};

/// The `count` entries that the lanes hold between them, in the order of their places.
template <class Element, std::size_t count>
auto gather(WarpOf<MultiplyRequest> warp, auto member, const auto& places, Precision precision) {
  std::array<std::uint16_t, count> bits{};
  for (std::size_t lane = 0; lane < warp_lanes; ++lane) {
    for (std::size_t value = 0; value < count / warp_lanes; ++value)
      bits[places[lane][value]] = (warp[lane].*member)[value];
  }
  std::array<Factors, count / lanes> factors{};
  for (std::size_t i = 0; i < factors.size(); ++i) {
    Sums values{};
    for (int lane = 0; lane < lanes; ++lane)
      values[lane] = static_cast<float>(std::bit_cast<Element>(bits[i * lanes + lane]));
    factors[i] = factors_of(values, precision);
  }
  return factors;
}

template <class Element, Precision precision>
void multiply_fragments(WarpOf<MultiplyRequest> warp) {
  const auto columns_of_a =
      gather<Element, 16 * 16>(warp, &MultiplyRequest::a, a_layout, precision);
  const auto b = gather<Element, 16 * 8>(warp, &MultiplyRequest::b, b_layout, precision);
  std::array<Sums, 8> columns{};
  const auto for_each_sum = [&](auto visit) {
    for (std::size_t lane = 0; lane < warp_lanes; ++lane) {
      for (int value = 0; const int place : c_layout[lane])
        visit(warp[lane].sums[value++], columns[place / 16][place % 16]);
    }
  };
  for_each_sum([](float held, float& entry) { entry = held; });
  for (int n = 0; n < 8; ++n) {
    std::array<Factor, 16> column_of_b{};
    for (int k = 0; k < 16; ++k) column_of_b[k] = b[(n + 8 * k) / lanes][(n + 8 * k) % lanes];
    accumulate(running_card(), precision, columns_of_a, column_of_b, columns[n]);
  }
  for_each_sum([](float& held, float entry) { held = entry; });
}

}  // namespace

BankCounts& bank_counts() {
  static BankCounts counts;
  return counts;
}

void wait_for_copies(int pending) {
  AsyncCopies& copies = async_copies();
  for (; !copies.started.empty() && copies.started.front().group < copies.committed - pending;
       copies.started.pop_front()) {
    const auto [to, from, group] = copies.started.front();
    from == nullptr ? std::memset(to, 0, chunk_bytes) : std::memcpy(to, from, chunk_bytes);
  }
}

void load_matrices(std::span<std::uint32_t, 4> to, const std::byte* row, bool transposed) {
  LoadRequest request{row, to.data()};
  transposed ? with_warp<load_rows<transposed_layout>>(request)
             : with_warp<load_rows<plain_layout>>(request);
}

void multiply_add(Precision precision, std::span<float, 4> sums,
                  std::span<const std::uint32_t, 4> a, std::uint32_t b0, std::uint32_t b1) {
  MultiplyRequest request{.sums = sums.data(),
                          .b = std::bit_cast<std::array<std::uint16_t, 4>>(std::array{b0, b1})};
  std::memcpy(request.a.data(), a.data(), a.size_bytes());
  precision == Precision::bf16 ? with_warp<multiply_fragments<cpu::Bf16, Precision::bf16>>(request)
                               : with_warp<multiply_fragments<cpu::Fp16, Precision::fp16>>(request);
}

}  // namespace sim

std::byte* shared_memory() { return sim::block_memory().data(); }

void copy_async(std::byte* to, const void* from, bool valid) {
  sim::CopyRequest request{to, valid ? from : nullptr};
  sim::with_warp<sim::start_copies>(request);
  sim::AsyncCopies& copies = sim::async_copies();
  copies.started.push_back({to, request.from, copies.committed});
}

void commit_copies() { ++sim::async_copies().committed; }

}  // namespace muonbench::cuda
