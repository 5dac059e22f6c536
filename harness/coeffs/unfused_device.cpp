#include "harness/coeffs/unfused_device.hpp"

#include "kernels/buffer.hpp"
#include "reference/rounding.hpp"

namespace muonbench::coeffs {

void UnfusedDevice::multiply(const Product& product) {
  if (!product.add) return inner().multiply(product);
  Product alone = product;
  alone.alpha = 1;
  alone.add = {};
  alone.beta = 0;
  inner().multiply(alone);

  const View out = product.out.stored();
  const Buffer buffer(inner(), out.shape().elements() * bytes_of(Storage::fp32));
  const View as_fp32 = buffer.view(Storage::fp32, out.shape());
  const auto values_of = [&](const View& view) {
    std::vector<float> values(out.shape().elements());
    inner().convert({.out = as_fp32, .in = view});
    inner().download(values.data(), buffer.data(), buffer.bytes());
    return values;
  };
  std::vector<float> sums = values_of(out);
  const std::vector<float> addends = values_of(product.add.stored());
  const reference::Format& format = reference::format_of(out.type);
  const auto scaled = [&](double factor, float value) {
    return format.round(static_cast<float>(factor) * value);
  };
#pragma omp parallel for if (sums.size() > 1U << 16U)
  for (std::size_t i = 0; i < sums.size(); ++i)
    sums[i] = static_cast<float>(scaled(product.alpha, sums[i]) + scaled(product.beta, addends[i]));
  inner().upload(buffer.data(), sums.data(), buffer.bytes());
  inner().convert({.out = out, .in = as_fp32});
  inner().wait();  // before the buffer goes
}

}  // namespace muonbench::coeffs
