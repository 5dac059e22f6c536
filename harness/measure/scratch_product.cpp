#include "harness/measure/scratch_product.hpp"

#include <algorithm>

#include "harness/verify/product_check.hpp"
#include "kernels/buffer.hpp"
#include "reference/random.hpp"

namespace muonbench {
namespace {

// One stretch of noise is repeated. Its length is a prime, so no two rows or tiles come out equal.
void randomise(Device& device, const View& view, std::uint64_t seed) {
  constexpr Index period = 65521;
  const Index bytes = view.span_bytes();
  std::vector<float> noise(round_up(period, 8));
  reference::Random random(seed);
  for (float& value : noise) value = static_cast<float>(random.centred() / 16);
  const Shape shape{1, 1, std::ssize(noise)};
  const Buffer fp32(device, shape.cols * bytes_of(Storage::fp32));
  const Buffer typed(device, shape.cols * bytes_of(view.type));
  device.upload(fp32.data(), noise.data(), fp32.bytes());
  device.convert({.out = typed.view(view.type, shape), .in = fp32.view(Storage::fp32, shape)});

  auto* start = static_cast<std::byte*>(view.data);
  Index filled = std::min(bytes, period * bytes_of(view.type));
  device.copy(start, typed.data(), filled);
  for (; filled < bytes; filled *= 2)
    device.copy(start + filled, start, std::min(filled, bytes - filled));
}

}  // namespace

void randomise_operands(Device& device, const Product& product) {
  for (std::uint64_t seed = 0; const View& operand : {product.add, product.right, product.left}) {
    if (operand) randomise(device, operand, ++seed);
  }
}

std::string run_and_check(Device& device, const Product& product) {
  device.fill(product.out.data, poison_byte, product.out.span_bytes());
  device.multiply(product);
  ProductCheck check;
  for (Index matrix = 0; matrix < product.out.batch; ++matrix) {
    std::string finding = check(device, product, matrix, product.precision, matrix);
    if (!finding.empty()) return finding;
  }
  return "";
}

}  // namespace muonbench
