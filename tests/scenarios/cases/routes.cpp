// Every way to the driver leads through cuguard exactly once, and changes nothing else.
#include <cudaTypedefs.h>

#include <cerrno>

#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

// The exports that hosts built against old headers, or for per-thread streams, are linked to.
#undef cuStreamDestroy
#undef cuGetProcAddress
extern "C" {
CUresult CUDAAPI cuStreamDestroy(CUstream);
CUresult CUDAAPI cuStreamQuery_ptsz(CUstream);
CUresult CUDAAPI cuGetProcAddress(const char*, void**, int, cuuint64_t);
}

using namespace scenarios;

namespace {

struct EntryPoint {
  const char* name;
  const char* exported;
  const char* exported_per_thread = exported;
};

using Route = std::function<void*(const EntryPoint&)>;
using Resolver1 = CUresult(CUDAAPI*)(const char*, void**, int, cuuint64_t);
using Resolver2 = decltype(&cuGetProcAddress_v2);

template <class Function>
Function exported(const char* name) {
  void* address = os::find_symbol(os::open_driver(), name);
  REQUIRE(address != nullptr);
  return reinterpret_cast<Function>(address);
}

void* resolve(Resolver1 resolver, const char* name, int version, cuuint64_t flags = 0) {
  void* address = nullptr;
  CHECK(resolver(name, &address, version, flags));
  REQUIRE(address != nullptr);
  return address;
}

void* resolve(Resolver2 resolver, const char* name, int version, cuuint64_t flags = 0) {
  void* address = nullptr;
  auto status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  CHECK(resolver(name, &address, version, flags, &status));
  REQUIRE(address != nullptr && status == CU_GET_PROC_ADDRESS_SUCCESS);
  return address;
}

Resolver1 first_resolver() { return exported<Resolver1>("cuGetProcAddress"); }
Resolver2 second_resolver() { return exported<Resolver2>("cuGetProcAddress_v2"); }

struct Calls {
  CUresult(CUDAAPI* create)(CUstream*, unsigned);
  CUresult(CUDAAPI* query)(CUstream);
  CUresult(CUDAAPI* destroy)(CUstream);
  CUresult(CUDAAPI* create_graph)(CUgraph*, unsigned) = cuGraphCreate;
  CUresult(CUDAAPI* destroy_graph)(CUgraph) = cuGraphDestroy;
  decltype(&cuUserObjectCreate) create_object = cuUserObjectCreate;
};

Calls look_up(const Route& route) {
  Calls calls{};
  const auto find = [&]<class Function>(Function& slot, const EntryPoint& entry) {
    slot = reinterpret_cast<Function>(route(entry));
  };
  find(calls.create, {"cuStreamCreate", "cuStreamCreate"});
  find(calls.query, {"cuStreamQuery", "cuStreamQuery", "cuStreamQuery_ptsz"});
  find(calls.destroy, {"cuStreamDestroy", "cuStreamDestroy_v2"});
  find(calls.create_graph, {"cuGraphCreate", "cuGraphCreate"});
  find(calls.destroy_graph, {"cuGraphDestroy", "cuGraphDestroy"});
  find(calls.create_object, {"cuUserObjectCreate", "cuUserObjectCreate"});
  return calls;
}

// The lookups come before cuInit, as the CUDA runtime's do.
void declare_route(const std::string& name, const std::function<Calls()>& find_calls,
                   bool self_test = false) {
  Scenario("route/" + name)
      .cold()
      .in_self_test(self_test)
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuStreamQuery"}, {"used", "destroyed", "created"}})
      .counts("cuStreamCreate", 1)
      .counts("cuStreamQuery", 2)
      .counts("cuStreamDestroy", 1)
      .counts("cuGraphCreate", 1)
      .counts("cuGraphDestroy", 1)
      .counts("cuUserObjectCreate", 1)
      .runs([find_calls] {
        const Calls calls = find_calls();
        use_device();
        CUgraph graph = nullptr;
        CUuserObject object = nullptr;
        CHECK(calls.create_graph(&graph, 0));
        CHECK(calls.create_object(
            &object, &graph, [](void*) {}, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
        CHECK(calls.destroy_graph(graph));

        CUstream stream = nullptr;
        CHECK(calls.create(&stream, 0));
        CHECK(calls.query(stream));
        CHECK(calls.destroy(stream));
        EXPECT(calls.query(stream), CUDA_ERROR_INVALID_HANDLE);
      });
}

template <class Resolver>
std::function<Calls()> through(Resolver (*resolver)(), int version, cuuint64_t flags = 0) {
  return [=] {
    return look_up(
        [=](const EntryPoint& entry) { return resolve(resolver(), entry.name, version, flags); });
  };
}

void declare_routes() {
  declare_route(
      "linked", [] { return Calls{cuStreamCreate, cuStreamQuery, cuStreamDestroy_v2}; }, true);
  declare_route("linked/old-and-per-thread",
                [] { return Calls{cuStreamCreate, cuStreamQuery_ptsz, cuStreamDestroy}; });
  declare_route(
      "by-symbol",
      [] {
        return look_up([](const EntryPoint& entry) { return exported<void*>(entry.exported); });
      },
      true);
  declare_route("by-symbol/old-and-per-thread", [] {
    Calls calls =
        look_up([](const EntryPoint& entry) { return exported<void*>(entry.exported_per_thread); });
    calls.destroy = exported<decltype(calls.destroy)>("cuStreamDestroy");
    return calls;
  });

  constexpr cuuint64_t per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  declare_route("resolver-1/11030", through(first_resolver, 11030), true);
  declare_route("resolver-1/11080/per-thread", through(first_resolver, 11080, per_thread));
  declare_route("resolver-2/12000", through(second_resolver, 12000), true);
  declare_route("resolver-2/12000/per-thread", through(second_resolver, 12000, per_thread), true);
  declare_route("resolver-2/12080", through(second_resolver, 12080));
  declare_route("resolver-2/13000/legacy",
                through(second_resolver, 13000, CU_GET_PROC_ADDRESS_LEGACY_STREAM));
  declare_route("resolver-1/linked",
                through(+[]() -> Resolver1 { return cuGetProcAddress; }, 11030));
  declare_route("resolver-2/linked", through(+[] { return &cuGetProcAddress_v2; }, 12000));
  declare_route("resolver-1/asked-of-resolver-2",
                through(
                    +[] {
                      return reinterpret_cast<Resolver1>(
                          resolve(second_resolver(), "cuGetProcAddress", 11030));
                    },
                    11030));
  declare_route("resolver-2/asked-of-resolver-1",
                through(
                    +[] {
                      return reinterpret_cast<Resolver2>(
                          resolve(first_resolver(), "cuGetProcAddress", 12000));
                    },
                    12000));
  declare_route("resolver-2/first-abi-of-destroy", [] {
    Calls calls = through(second_resolver, 12000)();
    calls.destroy = reinterpret_cast<decltype(calls.destroy)>(
        resolve(second_resolver(), "cuStreamDestroy", 2000));
    return calls;
  });
}

// Each ABI is called with its own arguments, so a hook of another one would misread them.
void declare_abis() {
  Scenario("route/abis/capture-info").runs([] {
    CUstream origin = begin_capture();
    CHECK(do_nothing(origin));
    const char* name = "cuStreamGetCaptureInfo";
    for (const cuuint64_t flags :
         {CU_GET_PROC_ADDRESS_LEGACY_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM}) {
      CUstreamCaptureStatus status{};
      cuuint64_t ids[3] = {};
      CUgraph graphs[2] = {};
      std::size_t counts[2] = {};
      const CUgraphNode* nodes = nullptr;
      using First = CUresult(CUDAAPI*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*);
      CHECK(at_version<First>(name, 10010, flags)(origin, &status, &ids[0]));
      CHECK(at_version<PFN_cuStreamGetCaptureInfo_v11030>(name, 12020, flags)(
          origin, &status, &ids[1], &graphs[0], &nodes, &counts[0]));
      CHECK(at_version<PFN_cuStreamGetCaptureInfo_v12030>(name, 12030, flags)(
          origin, &status, &ids[2], &graphs[1], &nodes, nullptr, &counts[1]));
      REQUIRE(ids[0] == ids[1] && ids[1] == ids[2] && counts[0] == 1 && counts[1] == 1);
      REQUIRE(graphs[0] == graphs[1] && graphs[0] == captured_graph(origin));
    }
    CHECK(cuGraphDestroy(end_capture(origin)));
  });

  Scenario("route/abis/add-node").counts("cuGraphAddNode", 2).runs([] {
    CUgraph graph = make_graph();
    CUgraphNodeParams empty{.type = CU_GRAPH_NODE_TYPE_EMPTY};
    CUgraphNode first = nullptr, second = nullptr;
    CHECK(at_version<PFN_cuGraphAddNode_v12020>("cuGraphAddNode", 12020)(&first, graph, nullptr, 0,
                                                                         &empty));
    CHECK(at_version<PFN_cuGraphAddNode_v12030>("cuGraphAddNode", 12030)(&second, graph, &first,
                                                                         nullptr, 1, &empty));
    std::size_t edges = 0;
    CHECK(cuGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
    REQUIRE(edges == 1);
  });

  Scenario("route/abis/context-synchronize").needs(cuda_13).runs([] {
    CUcontext context = current_context();
    CHECK(at_version<PFN_cuCtxSynchronize_v2000>("cuCtxSynchronize", 12090)());
    CHECK(cuCtxSetCurrent(nullptr));
    CHECK(at_version<PFN_cuCtxSynchronize_v13000>("cuCtxSynchronize", 13000)(context));
  });

  Scenario("route/abis/null-is-the-per-thread-stream").runs([] {
    const auto query = [](cuuint64_t flags) {
      return at_version<PFN_cuStreamQuery_v2000>("cuStreamQuery", 12000, flags)(nullptr);
    };
    const HeldWork work(CU_STREAM_PER_THREAD);
    EXPECT(query(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM), CUDA_ERROR_NOT_READY);
    on_another_thread([&] { CHECK(query(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)); });
    work.release();
    CHECK(cuCtxSynchronize());
  });
}

}  // namespace

SCENARIOS {
  declare_routes();
  declare_abis();

  Scenario("route/unknown-names-stay-unknown").cold().runs([] {
    for (const char* name : {"", "cu", "cudnnCreate", "cuStreamDestroyer"}) {
      void* address = nullptr;
      auto status = CU_GET_PROC_ADDRESS_SUCCESS;
      second_resolver()(name, &address, 12000, 0, &status);
      REQUIRE(address == nullptr);
      REQUIRE(os::find_symbol(os::open_driver(), name) == nullptr);
    }
    void* too_new = nullptr;
    second_resolver()("cuUserObjectCreate", &too_new, 11000, 0, nullptr);
    REQUIRE(too_new == nullptr);
  });

  Scenario("route/unhooked-calls-get-the-drivers-address").cold().runs([] {
    const char* name = "cuDeviceGetCount";
    for (void* address : {exported<void*>(name), resolve(first_resolver(), name, 11030),
                          resolve(second_resolver(), name, 12000)}) {
      const std::string module = os::module_of(address);
      REQUIRE(module.find("cuda") != std::string::npos);
    }
  });

  Scenario("route/lookups-are-stable-and-start-nothing").cold().runs([] {
    REQUIRE(exported<void*>("cuGraphDestroy") == exported<void*>("cuGraphDestroy"));
    REQUIRE(at_version<void*>("cuGraphDestroy", 12000) ==
            at_version<void*>("cuGraphDestroy", 12000));
    int count = 0;
    EXPECT(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  });

  // A real driver's own system calls may set errno.
  Scenario("route/errno-is-kept").needs(fake_driver).sync_mode(1).runs([] {
    errno = EDOM;
    CHECK(cuGraphDestroy(make_graph()));
    REQUIRE(errno == EDOM);
    CHECK(cuUserObjectRelease(make_token().object, 1));
    REQUIRE(errno == EDOM);
    CHECK(cuEventDestroy(make_event()));
    REQUIRE(errno == EDOM);
    CHECK(cuStreamDestroy_v2(make_stream()));
    REQUIRE(errno == EDOM);
  });
}
