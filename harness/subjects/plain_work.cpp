#include "harness/subjects/plain_work.hpp"

#include "harness/inputs/generators.hpp"
#include "harness/judge/product_probe.hpp"
#include "harness/subjects/operands.hpp"
#include "harness/subjects/python_device.hpp"
#include "kernels/cpu/cpu_device.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/spec_names.hpp"

namespace muonbench {
namespace {

constexpr ProductPlan library_plan{.bands = 1};

// Random mantissas, because zeros draw less power and so run faster.
std::shared_ptr<GuardedArray> random_array(Device& device, Storage type, Index count) {
  static const std::vector<float> period = Distribution{}.generate({1, 1, 65'521}, 0);
  auto array = std::make_shared<GuardedArray>(device, type, count);
  array->load(period);
  return array;
}

Timer timer_of(Device& device, const Work& work) {
  work();
  return [&device, work](int times) { return device.time(repeated(work, times)); };
}

Timer own_gemm(Device& device, Precision precision, Index side, ProductPlan plan) {
  const Storage type = storage_of(precision);
  const auto matrices = random_array(device, type, 3 * side * side);
  const View all = View::dense(matrices->data(), type, {3, side, side});
  const Product product{.out = all.matrices(0, 1),
                        .left = all.matrices(1, 1),
                        .right = all.matrices(2, 1).transposed(),
                        .precision = precision,
                        .plan = plan};
  return timer_of(device, [&device, matrices, product] { device.multiply(product); });
}

std::vector<float> own_product(Device& device, Precision precision, const Shape& shape,
                               const std::vector<float>& left, const std::vector<float>& right) {
  const Storage type = storage_of(precision);
  const GuardedArray a(device, type, shape.elements());
  const GuardedArray b(device, type, shape.elements());
  const GuardedArray out(device, type, shape.rows * shape.rows);
  a.load(left);
  b.load(right);
  device.multiply({.out = View::dense(out.data(), type, {1, shape.rows, shape.rows}),
                   .left = View::dense(a.data(), type, shape),
                   .right = View::dense(b.data(), type, shape).transposed(),
                   .precision = precision,
                   .plan = library_plan});
  return out.read();
}

DeviceChoice choice_of(const Device& device) { return {device.info().kind, device.info().ordinal}; }

/// The worker keeps the arrays of the work that it has timed, for as long as this lives.
class WorkInPython : boost::noncopyable {
 public:
  WorkInPython(Device& device, Worker& worker, nlohmann::json work)
      : device_(&device), worker_(&worker), work_(std::move(work)) {}
  ~WorkInPython() {
    try {
      if (worker_->is_running()) ask_device(*worker_, choice_of(*device_), {{{"do", "forget"}}});
    } catch (...) {  // NOLINT(bugprone-empty-catch): the worker has been ended, which frees as much
    }
  }

  [[nodiscard]] double time(int times) const {
    nlohmann::json event{{"do", "time"}, {"times", times}};
    event.update(work_);
    device_->release_threads();
    return ask_device(*worker_, choice_of(*device_), {event}).fields.at("seconds");
  }

 private:
  Device* device_;
  Worker* worker_;
  nlohmann::json work_;
};

Timer timer_of(Device& device, Worker& worker, const nlohmann::json& work) {
  return std::bind_front(&WorkInPython::time, std::make_shared<WorkInPython>(device, worker, work));
}

}  // namespace

Timer PlainWork::gemm(Precision precision, Index side, int way) const {
  if (is_in_python()) {
    return timer_of(*device_, *worker_,
                    {{"work", way == 0 ? "transposed product" : "product"},
                     {"precision", name_of(precision_names, precision)},
                     {"shape", {side, side}}});
  }
  if (way == 0) return own_gemm(*device_, precision, side, library_plan);
  // Our kernel runs on a device of its own, so that its packed operands are freed again.
  const std::shared_ptr<Device> cpu = make_cpu_device();
  const auto held = std::make_shared<std::pair<std::shared_ptr<Device>, Timer>>(
      cpu, own_gemm(*cpu, precision, side, {}));
  return [held](int times) { return held->second(times); };
}

Timer PlainWork::copy(Index bytes) const {
  const Index count = bytes / bytes_of(Storage::fp32);
  if (is_in_python()) return timer_of(*device_, *worker_, {{"work", "copy"}, {"shape", {count}}});
  const auto halves = random_array(*device_, Storage::fp32, 2 * count);
  return timer_of(*device_, [device = device_, halves, bytes] {
    auto* first = static_cast<std::byte*>(halves->data());
    device->copy(first + bytes, first, bytes);
  });
}

reference::DeviceArithmetic PlainWork::arithmetic() const {
  reference::DeviceArithmetic all;
  for (const Named<Precision>& dtype : std::span(precision_names).first(4)) {
    const Multiply multiply = [&](const Shape& shape, const auto& left, const auto& right) {
      if (!is_in_python()) return own_product(*device_, dtype.value, shape, left, right);
      const nlohmann::json fields{
          {"do", "multiply"}, {"precision", dtype.name}, {"shape", {shape.rows, shape.cols}}};
      return ask_device(*worker_, choice_of(*device_), {fields, {bytes_in(left), bytes_in(right)}})
          .values;
    };
    try {
      all[dtype.value] = probe_products(dtype.value, multiply);
    } catch (const Unsupported&) {
      if (dtype.value == Precision::fp32) throw;
    }
  }
  return all;
}

}  // namespace muonbench
