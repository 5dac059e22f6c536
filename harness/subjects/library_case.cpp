#include "harness/subjects/library_case.hpp"

#include <cstring>

#include <dlfcn.h>

#include "harness/judge/host_copy.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

void check(int status, const std::string& message) {
  if (status == MUONBENCH_UNSUPPORTED)
    throw Unsupported(message.empty() ? "the library does not support this case" : message);
  if (status != MUONBENCH_OK)
    throw std::runtime_error(message.empty() ? fmt::format("the library returned {}", status)
                                             : message);
}

template <class Number>
void read_field(const json& value, Number& field) {
  value.get_to(field);
}
void read_field(const json& value, const char*& field) {
  field = value.get_ref<const std::string&>().c_str();
}

muonbench_block block_from(const json& block) {
  return {block.at(0), block.at(1), block.at(2).get<bool>()};
}

// All but its lists. Its words point into `task`.
muonbench_case task_from(const json& task) {
  muonbench_case all{};
#define READ(name) read_field(task.at(#name), all.name);
  NLOHMANN_JSON_PASTE(READ, kernel, device, ordinal, threads, dtype, batch, rows, cols, steps,
                      transpose, variant, normalize, eps_mode, eps, norm_factor, state_dtype, lr,
                      beta1, beta2, adam_eps, weight_decay, momentum, scale, nesterov,
                      momentum_form, decay, block_count, block_groups, weights, param_dtype,
                      nesterov_form, restarts, scale_decay, scale_rows, renormalize, lanes,
                      variance_eps_mode, variance_beta, variance_eps)
#undef READ
  return all;
}

}  // namespace

// It is never unloaded: it may have started threads, or registered exit handlers.
Library::Library(const std::filesystem::path& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw InputError("cannot load {}", dlerror());
  const auto find = [&]<class Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function == nullptr)
      throw InputError("{} does not define {}; see muonbench_kernel.h", path.string(), name);
  };
  find("muonbench_version", version);
  if (version() != MUONBENCH_KERNEL_VERSION) {
    throw InputError(
        "{} is for version {} of muonbench_kernel.h, and this program has version {}; compile it "
        "again with this program's header",
        path.string(), version(), MUONBENCH_KERNEL_VERSION);
  }
  find("muonbench_prepare", prepare);
  find("muonbench_run", run);
  find("muonbench_release", release);
}

LibraryCase::LibraryCase(const Library& library, Devices& devices, json request)
    : library_(&library),
      request_(std::move(request)),
      coefficients_(request_.at("task").at("coefficients").get<std::vector<double>>()),
      blocks_(mapped(request_.at("task").at("blocks"), block_from)),
      task_(task_from(request_.at("task"))),
      device_(&devices.get({task_.device, task_.ordinal})),
      host_(&devices.get({"cpu"})) {
  task_.coefficients = coefficients_.data();
  task_.blocks = blocks_.data();
  for (int i = 0; i < 2; ++i)
    arrays_.emplace_back(*device_, request_.at("storage").get<Storage>(),
                         task_.batch * task_.rows * task_.cols);
  for (const json& state : request_.at("state"))
    arrays_.emplace_back(*device_, state.at("storage").get<Storage>(),
                         state.at("count").get<Index>());
  prepare();
}

LibraryCase::~LibraryCase() {
  if (plan_) library_->release(*plan_);
}

void LibraryCase::prepare() {
  std::array<char, 512> message{};
  void* plan = nullptr;
  const int status = library_->prepare(&task_, &plan, message.data(), message.size() - 1);
  check(status, message.data());
  plan_ = plan;
}

void LibraryCase::restart(const std::vector<float>& parameters) {
  // A plan may hold state of its own, such as a count of steps.
  if (std::exchange(step_, 0) > 0 && plan_) {
    library_->release(*plan_);
    plan_.reset();
    prepare();
  }
  result().load(parameters);
  for (const GuardedArray& state : std::span(arrays_).subspan(2)) state.fill(0);
}

void LibraryCase::run() {
  const auto state = [&](std::size_t i) {
    return i + 2 < arrays_.size() ? arrays_[i + 2].data() : nullptr;
  };
  const muonbench_buffers buffers{
      source().data(), result().data(), {state(0), state(1)}, ++step_, device_->native_stream()};
  check(library_->run(plan_.value_or(nullptr), &buffers), "");
}

std::vector<float> LibraryCase::capture(std::span<const Index> positions) const {
  constexpr Index piece = 1 << 18;  // a GPU's result is fetched in these, and only where needed
  const Index size = bytes_of(result().type());
  const Bytes all = result().bytes();
  std::map<Index, std::vector<std::byte>> pieces;
  const auto address_of = [&](Index offset) {
    if (device_->info().is_host) return all.data() + offset;
    const Index first = offset - offset % piece;
    const auto [found, is_new] =
        pieces.try_emplace(first, std::min(piece, std::ssize(all) - first));
    if (is_new)
      device_->download(found->second.data(), all.data() + first, std::ssize(found->second));
    return std::as_const(found->second).data() + (offset - first);
  };
  std::vector<std::byte> picked(positions.size() * size);
  for (std::size_t i = 0; i < positions.size(); ++i)
    std::memcpy(&picked[i * size], address_of(positions[i] * size), size);
  std::vector<float> values;
  download_floats(*host_, picked.data(), result().type(), std::ssize(positions), values);
  return values;
}

bool LibraryCase::wrote_outside() const {
  return !std::ranges::all_of(arrays_, &GuardedArray::guards_are_whole);
}

double LibraryCase::time_yardstick(Cache cache) {
  if (yardstick_) return yardstick_->time();
  return yardstick_.emplace(PlainWork(*device_), mapped(arrays_, &GuardedArray::bytes), cache)
      .time();
}

}  // namespace muonbench
