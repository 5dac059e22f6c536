#include "harness/subjects/library_case.hpp"

#include <cstring>

#include <dlfcn.h>

#include "harness/verify/host_copy.hpp"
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

std::vector<muonbench_block> blocks_from(const json& task) {
  std::vector<muonbench_block> blocks;
  for (const json& block : task.at("blocks"))
    blocks.push_back({block.at("size"), block.at("scale"), block.at("transpose")});
  return blocks;
}

muonbench_case task_from(const json& task, const std::vector<double>& coefficients,
                         const std::vector<muonbench_block>& blocks) {
  const auto word = [&](const char* name) {
    return task.at(name).get_ref<const std::string&>().c_str();
  };
  return {.kernel = word("kernel"),
          .device = word("device"),
          .ordinal = task.at("ordinal"),
          .threads = task.at("threads"),
          .dtype = word("dtype"),
          .batch = task.at("batch"),
          .rows = task.at("rows"),
          .cols = task.at("cols"),
          .steps = task.at("steps"),
          .transpose = task.at("transpose"),
          .coefficients = coefficients.data(),
          .variant = word("variant"),
          .normalize = word("normalize"),
          .eps_mode = word("eps_mode"),
          .eps = task.at("eps"),
          .norm_factor = task.at("norm_factor"),
          .state_dtype = word("state_dtype"),
          .lr = task.at("lr"),
          .beta1 = task.at("beta1"),
          .beta2 = task.at("beta2"),
          .adam_eps = task.at("adam_eps"),
          .weight_decay = task.at("weight_decay"),
          .momentum = task.at("momentum"),
          .scale = task.at("scale"),
          .nesterov = task.at("nesterov"),
          .momentum_form = word("momentum_form"),
          .decay = word("decay"),
          .blocks = blocks.data(),
          .block_count = std::ssize(blocks),
          .block_groups = task.at("block_groups"),
          .weights = word("weights"),
          .param_dtype = word("param_dtype"),
          .nesterov_form = word("nesterov_form"),
          .restarts = word("restarts"),
          .scale_decay = task.at("scale_decay"),
          .scale_rows = task.at("scale_rows"),
          .renormalize = task.at("renormalize"),
          .lanes = word("lanes"),
          .variance_eps_mode = word("variance_eps_mode"),
          .variance_beta = task.at("beta2"),
          .variance_eps = task.at("adam_eps")};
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
  if (version() < 1 || version() > MUONBENCH_KERNEL_VERSION) {
    throw InputError("{} is for version {} of muonbench_kernel.h, and this program has version {}",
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
      blocks_(blocks_from(request_.at("task"))),
      task_(task_from(request_.at("task"), coefficients_, blocks_)),
      device_(&devices.get({task_.device, task_.ordinal})),
      host_(&devices.get({"cpu"})) {
  if (const std::string news = request_.at("beyond_version_1");
      library.version() == 1 && !news.empty()) {
    throw Unsupported(fmt::format(
        "the library is for version 1 of muonbench_kernel.h, which cannot describe {}", news));
  }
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
  std::vector<Bytes> memory;
  for (const GuardedArray& array : arrays_) memory.push_back(array.bytes());
  return yardstick_.emplace(*device_, memory, cache).time();
}

}  // namespace muonbench
