#include "harness/subjects/python_worker.hpp"

#include <cstdlib>
#include <fstream>
#include <utility>

#include <nlohmann/json.hpp>
#include <omp.h>

#include "harness/support/embedded.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

// As files, because tracebacks and torch.compile want to read the source.
fs::path unpack_scripts() {
  std::string folder = (fs::temp_directory_path() / "muonbench-XXXXXX").string();
  if (mkdtemp(folder.data()) == nullptr)
    throw std::runtime_error("cannot make " + folder + "; set TMPDIR");
  for (const auto& [name, text] : embedded_files()) {
    if (name.ends_with(".py")) std::ofstream(folder / fs::path(name).filename()) << text;
  }
  return folder;
}

std::string digest_of(const std::vector<std::span<const float>>& arrays) {
  std::string digest;
  for (const std::span<const float> array : arrays) {
    const std::string_view bytes(reinterpret_cast<const char*>(array.data()), array.size_bytes());
    digest += fmt::format("{}:{} ", bytes.size(), std::hash<std::string_view>{}(bytes));
  }
  return digest;
}

nlohmann::json accepted(nlohmann::json answer) {
  if (answer.contains("unsupported")) throw Unsupported(answer["unsupported"].get<std::string>());
  if (answer.contains("error")) throw std::runtime_error(answer["error"].get<std::string>());
  return answer;
}

}  // namespace

PythonWorker::PythonWorker(Implementation implementation, PythonOptions options)
    : implementation_(std::move(implementation)),
      options_(std::move(options)),
      scripts_(unpack_scripts()) {}

PythonWorker::~PythonWorker() {
  process_.reset();
  std::error_code ignored;
  fs::remove_all(scripts_, ignored);
}

ChildProcess& PythonWorker::process() {
  if (process_) return *process_;
  if (!start_failure_.empty()) throw std::runtime_error(start_failure_);
  held_arrays_.clear();
  const bool is_peer = implementation_.kind == Implementation::Kind::peer;
  try {
    ChildProcess& started = process_.emplace(
        std::vector<std::string>{options_.interpreter, scripts_ / "worker.py",
                                 std::to_string(omp_get_max_threads()),
                                 is_peer ? scripts_ / "peers.py" : implementation_.path,
                                 is_peer ? implementation_.name : implementation_.function},
        options_.timeout_seconds);
    accepted(nlohmann::json::parse(started.read_line()));
    return started;
  } catch (const std::exception& error) {
    process_.reset();
    start_failure_ = error.what();
    throw;
  }
}

nlohmann::json PythonWorker::ask(const nlohmann::json& request,
                                 const std::vector<std::span<const float>>& arrays,
                                 std::span<float> result) {
  ChildProcess& child = process();
  nlohmann::json answer;
  try {
    child.resume();
    // A case is prepared anew for each round of timing, and its input can be gigabytes.
    const std::string digest = digest_of(arrays);
    const bool sends = !arrays.empty() && std::exchange(held_arrays_, digest) != digest;
    nlohmann::json message = request;
    message["arrays_follow"] = sends;
    const std::string line =
        message.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
    child.write(std::as_bytes(std::span(line)));
    for (std::size_t i = 0; sends && i < arrays.size(); ++i) child.write(std::as_bytes(arrays[i]));
    answer = nlohmann::json::parse(child.read_line());
    if (answer.value("has_array", false)) child.read(std::as_writable_bytes(result));
    child.suspend();
  } catch (...) {
    process_.reset();
    throw;
  }
  // An error can leave a GPU context unusable, so the next case gets a new process.
  if (answer.contains("error")) process_.reset();
  return accepted(std::move(answer));
}

}  // namespace muonbench
