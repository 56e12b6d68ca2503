// Each function of the driver, in each ABI. The list is the fake driver's, which is all of cuda.h,
// so a function that cuguard's table lacks is found too. The driver is made to fail every call
// before it reads an argument: its error then shows that a call has reached it, and any arguments
// will do.
#include "tests/fake_driver/cuda_abi.hpp"
#include "tests/fake_driver/entry_points.hpp"
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

using namespace scenarios;

namespace {

constexpr CUresult from_driver = CUDA_ERROR_UNKNOWN;

enum Takes { stream, event, graph, node, node_list, executable, user_object, no_handle };

template <class Type>
constexpr Takes takes = no_handle;
// clang-format off
template <> constexpr Takes takes<CUstream> = stream;
template <> constexpr Takes takes<CUevent> = event;
template <> constexpr Takes takes<CUgraph> = graph;
template <> constexpr Takes takes<CUgraphNode> = node;
template <> constexpr Takes takes<const CUgraphNode*> = node_list;
template <> constexpr Takes takes<CUgraphExec> = executable;
template <> constexpr Takes takes<CUuserObject> = user_object;
// clang-format on

// Sizes are 1, so that a list is read.
template <class Type>
Type argument(void* handle) {
  if constexpr (takes<Type> != no_handle) return static_cast<Type>(handle);
  if constexpr (std::is_same_v<Type, std::size_t>) return 1;
  return {};
}

template <class Type>
struct Shape;

template <class... Types>
struct Shape<CUresult(Types...)> {
  static constexpr std::initializer_list<Takes> parameters = {takes<Types>...};

  // Gives `handle` as the parameter in that place, and nothing in the others.
  static CUresult call(void* function, std::size_t place, void* handle) {
    return call_indexed(function, place, handle, std::index_sequence_for<Types...>{});
  }

  template <std::size_t... index>
  static CUresult call_indexed(void* function, [[maybe_unused]] std::size_t place,
                               [[maybe_unused]] void* handle, std::index_sequence<index...>) {
    return reinterpret_cast<CUresult (*)(Types...)>(function)(
        argument<Types>(index == place ? handle : nullptr)...);
  }
};

struct Function {
  const char* symbol;
  std::initializer_list<Takes> parameters;
  CUresult (*call)(void* function, std::size_t place, void* handle);
};

#define DESCRIBE(symbol, ...) \
  {#symbol, Shape<decltype(::symbol)>::parameters, Shape<decltype(::symbol)>::call},
constexpr Function functions[] = {FAKE_ENTRY_POINTS(DESCRIBE)};

// The fake never fails the lookups, and cuguard must not know the invented ABI.
bool is_exempt(std::string_view symbol) {
  return symbol.starts_with("cuGetProcAddress") || symbol.starts_with("cuGetError") ||
         symbol.ends_with("_v99");
}

void call_everything(bool with_dead_handles) {
  // Of each kind, one whose destroy cuguard does not put off.
  CUevent shared_event = nullptr;
  CHECK(cuEventCreate(&shared_event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  CUstream own_stream = make_stream();
  CUgraph own_graph = make_graph();
  CUgraphNode own_node = add_empty_node(own_graph);
  CUgraphExec own_executable = nullptr;
  CHECK(cuGraphInstantiateWithFlags(&own_executable, own_graph, 0));
  CUuserObject object = make_token().object;
  void* const handles[] = {own_stream, shared_event,   own_graph, own_node,
                           &own_node,  own_executable, object};
  if (with_dead_handles) {
    CHECK(cuStreamDestroy_v2(own_stream));
    CHECK(cuEventDestroy_v2(shared_event));
    CHECK(cuGraphDestroy(own_graph));
    CHECK(cuGraphExecDestroy(own_executable));
    CHECK(cuUserObjectRelease(object, 1));
  }
  for (int count = 0; cuDeviceGetCount(&count) != from_driver;) {
  }

  for (const Function& function : functions) {
    if (is_exempt(function.symbol)) continue;
    void* address = os::find_symbol(os::open_driver(), function.symbol);
    const auto try_with = [&](std::size_t place, void* handle, CUresult expected) {
      expect(function.call(address, place, handle), expected, function.symbol, __FILE__, __LINE__);
    };
    if (!with_dead_handles) try_with(0, nullptr, from_driver);
    for (std::size_t place = 0; place < function.parameters.size(); ++place) {
      const Takes kind = function.parameters.begin()[place];
      if (kind == no_handle) continue;
      const CUresult refusal = kind <= event ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
      try_with(place, handles[kind], with_dead_handles ? refusal : from_driver);
    }
  }
}

Scenario every_call(const std::string& name) {
  return Scenario("every-call/" + name).needs(fake_driver).set("FAKE_CUDA_FAIL", "*:500+:UNKNOWN");
}

}  // namespace

SCENARIOS {
  every_call("refuses-dead-handles")
      .bare(Ending::fails)
      .reports({.check = "use-after-destroy", .or_more = true})
      .reports({.check = "double-destroy", .or_more = true})
      .reports({"user-object-over-release"})
      .runs_with_twin(call_everything);

  every_call("reaches-the-driver/on-a-busy-limited-device").on(Device::limited).runs([] {
    CHECK(add_one(make_stream(), managed_int()));
    call_everything(false);
  });

  every_call("reaches-the-driver/during-a-capture").reports({"capture-abandoned"}).runs([] {
    begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
    call_everything(false);
  });
}
