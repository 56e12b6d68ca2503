// A random CUDA program. Its seed alone decides its calls and their results, whatever the timing
// and whatever other threads run, so two runs can be compared by a digest.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// These need a Program named p. A call may be made twice, so its arguments must have no effects.
#define EXPECT(result, call) p.expect(result, #call, [&] { return call; })
#define OK(call) EXPECT(CUDA_SUCCESS, call)
#define CALL(call) [&] { OK(call); }  // a choice for Program::one_of

namespace stress {

struct Object {
  CUuserObject handle{};
  unsigned held = 0;  // by the program itself
  std::atomic<int> destructions = 0;
};

struct Graph;

struct Node {
  CUgraphNode handle;
  CUgraphNodeType type;
  std::unique_ptr<Graph> inner;  // a child or a conditional body
};

struct Graph {
  CUgraph handle{};
  std::vector<Node> nodes;  // captured and copied nodes are not listed
  std::vector<Object*> references;
  bool in_body = false;
};

struct Root : Graph {
  int id = 0;
  int edits = 0;
  int weight = 1;  // grows with embedded copies, which would otherwise multiply without bound
  bool conditional = false;
  bool instantiated = false;
  bool copied = false;
};

struct Exec {
  CUgraphExec handle;
  int root_id;
  int root_edits;
  std::size_t root_nodes;
};

// How a step shares the process with other threads' steps.
enum class Company {
  any,  // legal even during another thread's global capture
  no_global_capture,
  none,  // captures globally, or would invalidate any capture
};

struct Program;

struct Step {
  void (*run)(Program&);
  int weight;
  Company company = Company::no_global_capture;
};

using Mistake = void (*)(Program&);

struct Plan {
  Mistake mistake = nullptr;
  std::string failing;  // the driver function that has been told to fail with CUDA_ERROR_UNKNOWN
  bool races = false;   // a program of several streams ends with one race
  bool trace = false;
};

struct Program {
  const Plan& plan;
  std::mt19937_64 random;
  std::uint64_t digest = 0;
  int calls = 0;

  bool own_context = false;
  CUcontext context{};
  CUfunction kernel{};
  CUdeviceptr memory{};
  CUstream blocking_stream{};
  std::vector<CUstream> streams;  // all non-blocking, so that the legacy stream leaves them alone
  std::vector<CUevent> events;
  std::vector<Root> roots;
  std::vector<Exec> execs;
  std::deque<Object> objects;
  int roots_made = 0;
  bool instantiated = false;  // from then on, destructors may run on the driver's threads
  std::atomic<int> host_calls = 0;
  std::uint32_t host_word = 0;

  unsigned below(std::size_t limit) { return random() % limit; }
  bool one_in(unsigned chances) { return below(chances) == 0; }
  auto& pick(auto& items) { return items[below(std::size(items))]; }
  void one_of(std::initializer_list<std::function<void()>> choices) {
    choices.begin()[below(choices.size())]();
  }
  auto take(auto& items) {
    std::swap(pick(items), items.back());
    auto item = std::move(items.back());
    items.pop_back();
    return item;
  }

  void note(std::uint64_t value) { digest = (digest ^ (value + 1)) * 0x100000001b3; }
  void expect(CUresult expected, std::string_view text, auto call) {
    if (plan.trace) std::fprintf(stderr, "%.*s\n", static_cast<int>(text.size()), text.data());
    CUresult result = call();
    while (is_injected(result, text)) result = call();
    judge(expected, result, text);
  }

 private:
  bool is_injected(CUresult result, std::string_view text) const;
  void judge(CUresult expected, CUresult result, std::string_view text);
};

// A step that mostly does nothing, and otherwise one of these, which are slow on a GPU.
template <auto... steps>
void seldom(Program& p) {
  if (p.one_in(4)) p.one_of({[&] { steps(p); }...});
}

// Throws std::runtime_error with the claim when it does not hold.
void require(bool holds, std::string_view claim);

// Runs one program and describes it in a line: seed, calls, host calls, destructors and digest.
// Throws when a call gives another result than the driver's rules dictate.
std::string run_program(std::uint64_t seed, const Plan& plan);

// The same for a program whose streams share memory that is freed and reused.
std::string run_streams_program(std::uint64_t seed, const Plan& plan);
// Queues that many launches, frees and waits between streams, and never synchronizes. Calls back
// after the first tenth and at the end.
void launch_without_pause(std::uint64_t launches, const std::function<void()>& measure);

std::span<const Step> stream_steps();
std::span<const Step> memory_steps();
std::span<const Step> context_steps();
std::span<const Step> graph_steps();
std::span<const Step> node_steps();
std::span<const Step> exec_steps();
std::span<const Step> object_steps();
std::span<const Step> capture_steps();
std::span<const Step> resource_steps();
std::span<const Step> replay_steps();
const std::map<std::string, Mistake>& mistakes();

void replay_copy_of_freed_memory(Program& p);
void replay_set_of_freed_memory(Program& p);
void replay_kernel_on_freed_memory(Program& p);
void replay_unloaded_code(Program& p);
void replay_destroyed_event(Program& p);

// A function named some_X makes an X first when the program has none.
CUstream new_stream(Program& p);
CUstream some_stream(Program& p);
CUstream stream_of_any_kind(Program& p);
CUevent new_event(Program& p);
CUevent some_event(Program& p);
void count_host_call(void* program);
void launch_kernel(Program& p, CUstream stream);
void queue_work(Program& p, CUstream stream);

CUDA_MEMCPY3D copy_parameters(const Program& p);
CUstreamBatchMemOpParams write_operation(const Program& p);
CUmemPoolProps pool_properties();
CUarray new_array(Program& p);

struct Place {
  Root& root;
  Graph& graph;  // the root or a graph inside it
};

Root& adopt_root(Program& p, CUgraph handle);
Root& new_root(Program& p);
Root& some_root(Program& p);
Place some_place(Program& p);
std::size_t count_nodes(Program& p, CUgraph graph);
CUDA_KERNEL_NODE_PARAMS kernel_parameters(const Program& p);

Object& some_held_object(Program& p);

}  // namespace stress
