#include "tests/stress/program.hpp"

#include <chrono>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/stress/idle_kernel.hpp"

namespace stress {
namespace {

std::shared_mutex process;

struct Turn {
  explicit Turn(Company company) {
    if (company == Company::none) alone = std::unique_lock(process);
    if (company == Company::no_global_capture) beside_others = std::shared_lock(process);
  }
  std::unique_lock<std::shared_mutex> alone;
  std::shared_lock<std::shared_mutex> beside_others;
};

const std::vector<Step>& weighted_steps() {
  static const auto all = [] {
    std::vector<Step> steps;
    for (auto group : {stream_steps, memory_steps, context_steps, graph_steps, node_steps,
                       exec_steps, object_steps, capture_steps, resource_steps, replay_steps}) {
      for (const Step& step : group()) steps.insert(steps.end(), step.weight, step);
    }
    return steps;
  }();
  return all;
}

CUfunction load_kernel(Program& p) {
  CUmodule module;
  CUfunction kernel;
  OK(cuModuleLoadData(&module, idle_kernel_ptx));
  OK(cuModuleGetFunction(&kernel, module, "idle"));
  return kernel;
}

// Made outside any seed's program, since only the first would make these calls.
CUfunction primary_kernel(const Plan& plan) {
  static const CUfunction kernel = [&] {
    Program p{plan};
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&p.context, 0));
    OK(cuCtxSetCurrent(p.context));
    return load_kernel(p);
  }();
  return kernel;
}

void begin(Program& p) {
  const Turn turn(Company::none);
  p.kernel = primary_kernel(p.plan);
  if (p.own_context) {
    OK(cuCtxCreate(&p.context, nullptr, 0, 0));
    p.kernel = load_kernel(p);
  } else {
    OK(cuDevicePrimaryCtxRetain(&p.context, 0));
    OK(cuCtxSetCurrent(p.context));
  }
  OK(cuMemAlloc(&p.memory, 4096));
  OK(cuStreamCreate(&p.blocking_stream, CU_STREAM_DEFAULT));
}

int count_destructions(const Program& p) {
  int total = 0;
  for (const Object& object : p.objects) {
    const int destructions = object.destructions;
    require(destructions <= (object.held ? 0 : 1),
            "a destructor runs once, after the last release");
    total += destructions;
  }
  return total;
}

void take_step(Program& p) {
  const Step step = p.pick(weighted_steps());
  // A planted mistake needs the process to itself, or its dead address might be given out again.
  const bool yields = p.plan.mistake && step.company == Company::any;
  const Turn turn(yields ? Company::no_global_capture : step.company);
  if (p.one_in(40)) {
    std::async(std::launch::async, [&] {
      OK(cuCtxSetCurrent(p.context));
      step.run(p);
    }).get();
  } else {
    step.run(p);
  }
  const int destructions = count_destructions(p);
  if (!p.instantiated) p.note(destructions);
  CUcontext current;
  OK(cuCtxGetCurrent(&current));
  require(current == p.context, "the current context stays");
}

void end(Program& p) {
  const Turn turn(Company::none);
  for (const Exec& exec : p.execs) OK(cuGraphExecDestroy(exec.handle));
  for (const Root& root : p.roots) OK(cuGraphDestroy(root.handle));
  for (Object& object : p.objects) {
    const unsigned held = std::exchange(object.held, 0);
    if (held) OK(cuUserObjectRelease(object.handle, held));
  }
  OK(cuCtxSynchronize());
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (count_destructions(p) < std::ssize(p.objects)) {
    require(std::chrono::steady_clock::now() < deadline, "every destructor runs");
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  if (p.own_context) {
    OK(cuCtxDestroy(p.context));  // and with it the streams, events and memory
    return;
  }
  p.streams.push_back(p.blocking_stream);
  for (CUstream stream : p.streams) OK(cuStreamDestroy(stream));
  for (CUevent event : p.events) OK(cuEventDestroy(event));
  OK(cuMemFree(p.memory));
  OK(cuDevicePrimaryCtxRelease(0));
}

}  // namespace

void require(bool holds, std::string_view claim) {
  if (!holds) throw std::runtime_error("not true: " + std::string(claim));
}

bool Program::is_injected(CUresult result, std::string_view text) const {
  return result == CUDA_ERROR_UNKNOWN && text.substr(0, text.find_first_of("_(")) == plan.failing;
}

void Program::judge(CUresult expected, CUresult result, std::string_view text) {
  // Whether work has finished is a matter of timing.
  if (result == CUDA_ERROR_NOT_READY && text.find("Query(") != text.npos) result = CUDA_SUCCESS;
  // A sync mode passes on the error that its query or wait met, and destroys the stream anyway.
  const bool waits = plan.failing.ends_with("Query") || plan.failing.ends_with("Synchronize");
  if (waits && result == CUDA_ERROR_UNKNOWN && text.starts_with("cuStreamDestroy")) {
    result = CUDA_SUCCESS;
  }
  if (result != expected) {
    throw std::runtime_error(std::string(text) + " gave " + std::to_string(result) + ", not " +
                             std::to_string(expected));
  }
  ++calls;
  note(result);
}

std::string run_program(std::uint64_t seed, const Plan& plan) {
  // Leaked when a step throws, since the driver may still call into it.
  Program& p = *new Program{plan, std::mt19937_64(seed)};
  p.own_context = p.one_in(200);  // rare, because a real one is slow to make
  begin(p);
  const unsigned length = 10 + p.below(90);
  const unsigned mistake_at = p.below(length);
  for (unsigned i = 0; i < length; ++i) {
    take_step(p);
    if (plan.mistake && i == mistake_at) {
      const Turn turn(Company::none);
      plan.mistake(p);
    }
  }
  end(p);
  const std::unique_ptr<Program> finished(&p);
  return std::to_string(seed) + " calls " + std::to_string(p.calls) + " host-calls " +
         std::to_string(p.host_calls) + " destructors " + std::to_string(count_destructions(p)) +
         " digest " + std::to_string(p.digest);
}

}  // namespace stress
