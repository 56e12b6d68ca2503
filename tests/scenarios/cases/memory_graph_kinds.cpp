// A graph is replayed after memory that it names has gone: each kind of memory.
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

Report refused_replay(const char* size, const char* fate) {
  return {
      "graph-uses-freed", {"launched", size, fate}, {"launched", fate, "captured as *"}, "error"};
}

void require_refused_replay(CUgraphExec executable, CUdeviceptr bystander) {
  const CUresult launched = replay(executable);
  REQUIRE(is_untouched(bystander));
  EXPECT(launched, CUDA_ERROR_INVALID_VALUE);
}

// The twin replays before the free, which is legal.
void replay_after_reissue(Memory kind, std::size_t bytes, Writer writer, bool mistaken) {
  const Buffer buffer(kind, bytes);
  CUgraphExec executable = into_executable(capture_graph(writer, buffer.address));
  CHECK(replay(executable));
  REQUIRE(read_int(buffer.address) == 1);
  CHECK(buffer.release());
  const Buffer newcomer(kind, bytes);
  if (!mistaken) return;
  require_refused_replay(executable, newcomer.address);
  REQUIRE(newcomer.address != buffer.address);
}

CUgraph capture_upload(const Buffer& to, const Buffer& from) {
  return capture_graph([&](CUstream stream) {
    return cuMemcpyHtoDAsync(to.address, from.on_host(), from.bytes, stream);
  });
}

// AddressSanitizer would move the local off the stack.
[[gnu::no_sanitize_address]] CUresult upload_a_local(CUstream stream, CUdeviceptr to, int value) {
  const int local[4] = {value};
  return cuMemcpyHtoDAsync(to, local, sizeof local, stream);
}

// Captures again only if its local has moved, which it has not when called from the same depth.
[[gnu::no_sanitize_address]] void upload_through_a_graph(CUdeviceptr to, int value) {
  static const int* captured = nullptr;
  static CUgraphExec executable = nullptr;
  const int local = value;
  if (std::exchange(captured, &local) != &local) {
    CUstream stream = begin_capture();
    CHECK(cuMemcpyHtoDAsync(to, captured, sizeof local, stream));
    executable = into_executable(end_capture(stream));
  }
  CHECK(replay(executable));
}

// A scratch arena that is replaced by a larger one, as between the captures of two batch sizes.
void grow_arena(Buffer& arena) {
  const Buffer larger(Memory::device, 2 * arena.bytes);
  CHECK(arena.release());
  arena = larger;
}

CUgraphExec capture_step(const Buffer& arena) {
  return into_executable(capture_graph(write_by_kernel, arena.address));
}

}  // namespace

SCENARIOS {
  const struct {
    const char* name;
    Memory kind;
    std::size_t bytes;
    const char* size;
    Writer writer;
  } reissued[] = {
      {"small", Memory::device, small_bytes, "1 KiB", write_by_copy},
      {"large", Memory::device, large_bytes, "4 MiB", write_by_set},
      {"pool", Memory::pool, large_bytes, "4 MiB", write_by_copy},
      {"managed", Memory::managed, large_bytes, "4 MiB", write_by_set},
  };
  for (const auto& row : reissued) {
    Scenario scenario(std::string("memory/graph/reissued/") + row.name);
    if (row.kind == Memory::managed) scenario.needs(fake_driver);
    scenario.bare(Ending::fails, "is_untouched")
        .reports(refused_replay(row.size, "freed"))
        .runs_with_twin([row](bool mistaken) {
          replay_after_reissue(row.kind, row.bytes, row.writer, mistaken);
        });
  }

  Scenario("memory/graph/reissued/pool-after-many-allocations")
      .bare(Ending::fails, "is_untouched")
      .reports(refused_replay("4 MiB", "freed"))
      .runs([] {
        const Buffer buffer(Memory::pool, large_bytes);
        CUgraphExec executable = into_executable(capture_graph(write_by_set, buffer.address));
        CHECK(buffer.release());
        for (int i = 0; i < 200; ++i) CHECK(Buffer(Memory::pool, large_bytes).release());
        require_refused_replay(executable, Buffer(Memory::pool, large_bytes).address);
      });

  Scenario("memory/graph/reissued/plain-memory-freed-in-stream-order")
      .bare(Ending::fails, "is_untouched")
      .reports(refused_replay("4 MiB", "freed"))
      .runs([] {
        const Buffer buffer(Memory::device, large_bytes);
        CUgraphExec executable = into_executable(capture_graph(write_by_set, buffer.address));
        CHECK(cuMemFreeAsync(buffer.address, CU_STREAM_PER_THREAD));
        CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
        require_refused_replay(executable, Buffer(Memory::device, large_bytes).address);
      });

  Scenario("memory/graph/gone/emulated-managed")
      .on(Device::emulated)
      .reports(refused_replay("4 MiB", "freed"))
      .runs([] {
        const Buffer buffer(Memory::managed, large_bytes);
        CUgraphExec executable = into_executable(capture_graph(write_by_set, buffer.address));
        CHECK(replay(executable));
        CHECK(buffer.release());
        EXPECT(replay(executable), CUDA_ERROR_INVALID_VALUE);
      });

  Scenario("memory/graph/gone/device")
      .bare(Ending::fails, "CUDA_ERROR_ILLEGAL_ADDRESS")
      .reports(refused_replay("64 MiB", "freed"))
      .runs_with_twin([](bool mistaken) {
        const Buffer source(Memory::device, 64 * mebibyte), other(Memory::device, 64 * mebibyte),
            to;
        CUgraphExec executable = into_executable(capture_graph([&](CUstream stream) {
          return cuMemcpyDtoDAsync(to.address, source.address + mebibyte, to.bytes, stream);
        }));
        CHECK((mistaken ? source : other).release());
        EXPECT(replay(executable), refused_if(mistaken));
      });

  // The twin maps new memory at the address, as a server does that wakes from sleep.
  Scenario("memory/graph/gone/mapped")
      .bare(Ending::fails, "CUDA_ERROR_LAUNCH_FAILED")
      .reports(refused_replay("4 MiB", "unmapped"))
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer(Memory::mapped, large_bytes);
        CUgraphExec executable = into_executable(capture_graph(write_by_set, buffer.address));
        CHECK(replay(executable));
        CHECK(buffer.release());
        if (mistaken) EXPECT(replay(executable), CUDA_ERROR_INVALID_VALUE);
        buffer.map();
        write_int(buffer.address, 0);
        CHECK(replay(executable));
        REQUIRE(read_int(buffer.address) == 1);
      });

  // As when an allocator gives back the end of a segment that grows by mappings.
  Scenario("memory/graph/gone/second-of-two-mappings")
      .bare(Ending::fails, "cuStreamSynchronize")
      .reports(refused_replay("4 MiB", "unmapped"))
      .runs([] {
        Buffer half(Memory::mapped, 2 * large_bytes);
        const CUdeviceptr whole = half.address;
        CHECK(half.release());
        half.bytes = large_bytes;
        half.map();
        half.address += large_bytes;
        half.map();
        CUgraphExec executable = into_executable(capture_graph(
            [=](CUstream stream) { return cuMemsetD8Async(whole, 1, 2 * large_bytes, stream); }));
        CHECK(replay(executable));
        CHECK(half.release());
        EXPECT(replay(executable), CUDA_ERROR_INVALID_VALUE);
      });

  const Stack source = "captured as a buffer of cuMemcpyHtoDAsync";
  const struct {
    const char* name;
    Memory kind;
    const char* fate;
    std::vector<Stack> stacks;
  } sources[] = {
      {"pinned", Memory::pinned, "freed", {"launched", "freed", source}},
      {"registered", Memory::registered, "unregistered", {"launched", "unregistered", source}},
      {"pageable", Memory::pageable, "unmapped", {"launched", source}},
  };
  for (const auto& row : sources) {
    Scenario(std::string("memory/graph/gone/") + row.name)
        .bare(Ending::crashes)
        .reports({"graph-uses-freed", {"launched", row.fate}, row.stacks, "error"})
        .runs_with_twin([kind = row.kind](bool mistaken) {
          const Buffer from(kind, large_bytes), to(Memory::device, large_bytes);
          CUgraphExec executable = into_executable(capture_upload(to, from));
          *from.on_host() = 1;
          CHECK(replay(executable));
          *from.on_host() = 2;
          if (mistaken) CHECK(from.release());
          EXPECT(replay(executable), refused_if(mistaken));
          REQUIRE(read_int(to.address) == (mistaken ? 1 : 2));
        });
  }

  for (const auto& [name, kind] :
       {std::pair{"device", Memory::device}, {"pinned", Memory::pinned}}) {
    Scenario(std::string("memory/graph/before-instantiation/") + name)
        .bare(Ending::crashes)
        .reports({"graph-uses-freed",
                  {"instantiated"},
                  {"instantiated", "freed", "captured as *"},
                  "error"})
        .runs_with_twin([kind = kind](bool mistaken) {
          const Buffer named(kind, large_bytes), other(kind, large_bytes);
          CUgraph graph = capture_graph(write_by_copy, named.address);
          CHECK((mistaken ? named : other).release());
          CUgraphExec executable = nullptr;
          EXPECT(cuGraphInstantiateWithFlags(&executable, graph, 0), refused_if(mistaken));
        });
  }

  // The twin's source is a local too, of a frame that is still there.
  Scenario("memory/graph/gone/stack-frame")
      .bare(Ending::fails, "is_intended")
      .reports(
          {"graph-uses-freed", {"a stack frame that has returned"}, {"launched", source}, "error"})
      .runs_with_twin([](bool mistaken) {
        const int intended = 12345;
        const Buffer to, scratch;
        CUstream stream = begin_capture();
        CHECK(mistaken ? upload_a_local(stream, to.address, intended)
                       : cuMemcpyHtoDAsync(to.address, &intended, sizeof intended, stream));
        CUgraphExec executable = into_executable(end_capture(stream));
        CHECK(upload_a_local(stream, scratch.address, 7));  // takes the same frame
        const CUresult launched = cuGraphLaunch(executable, stream);
        CHECK(cuStreamSynchronize(stream));
        const bool is_intended = read_int(to.address) == intended;
        REQUIRE(launched != CUDA_SUCCESS || is_intended);
        EXPECT(launched, refused_if(mistaken));
      });

  Scenario("memory/compares-addresses/of-a-local").runs([] {
    const Buffer to;
    upload_through_a_graph(to.address, 1);
    upload_through_a_graph(to.address, 2);
    REQUIRE(read_int(to.address) == 2);
  });

  // Only argument bytes name the arena, so the launch goes ahead, into the range that is reserved.
  Scenario("memory/graph/arena-grows-between-captures")
      .bare(Ending::fails, "is_untouched")
      .reports({"graph-uses-freed",
                {"executable graph #1", "launched", "4 MiB", "freed"},
                {"launched",
                 {"freed", "grow_arena"},
                 {"captured as argument 1 of add_one", "capture_step"}},
                "warning"})
      .reports({"device-fault", {"executable graph #1"}, {{"freed", "grow_arena"}}, "error"})
      .runs_with_twin([](bool mistaken) {
        Buffer arena(Memory::device, large_bytes);
        CUgraphExec first = capture_step(arena);
        CHECK(replay(first));
        grow_arena(arena);
        CUgraphExec second = capture_step(arena);
        const Buffer weights(Memory::device, large_bytes);
        CHECK(cuGraphLaunch(mistaken ? first : second, CU_STREAM_PER_THREAD));
        const CUresult finished = cuStreamSynchronize(CU_STREAM_PER_THREAD);
        if (finished == CUDA_SUCCESS) REQUIRE(is_untouched(weights.address));
        EXPECT(finished, mistaken ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS);
      });

  Scenario("memory/graph/rubbish-in-a-struct-is-not-refused")
      .reports({"graph-uses-freed", {}, {"captured as argument 1 of add_one_in_struct"}, "warning"})
      .runs([] {
        const Buffer sum, unused(Memory::pinned);
        CUgraph graph = capture_graph(
            [&](CUstream stream) { return write_by_struct(stream, sum.address, unused.address); });
        CHECK(unused.release());
        CHECK(replay(into_executable(graph)));
        REQUIRE(read_int(sum.address) == 1);
      });

  // One allocation is freed inside its graph. The other is used by a second graph and freed
  // outside.
  Scenario("memory/graph/allocates-its-own").runs([] {
    const Buffer result;
    CUdeviceptr inner = 0, outer = 0;
    CUgraphExec producer = instantiate(capture_graph([&](CUstream stream) {
      CHECK(cuMemAllocAsync(&inner, large_bytes, stream));
      CHECK(cuMemAllocAsync(&outer, large_bytes, stream));
      CHECK(write_by_set(stream, inner));
      CHECK(cuMemcpyDtoDAsync(outer, inner, sizeof(int), stream));
      return cuMemFreeAsync(inner, stream);
    }));
    CUgraphExec consumer = instantiate(capture_graph([&](CUstream stream) {
      CHECK(write_by_kernel(stream, outer));
      return cuMemcpyDtoDAsync(result.address, outer, sizeof(int), stream);
    }));
    for (int round = 0; round < 3; ++round) {
      CHECK(replay(producer));
      CHECK(replay(consumer));
      REQUIRE(read_int(result.address) == 2);
      CHECK(round == 0 ? cuMemFree(outer) : cuMemFreeAsync(outer, CU_STREAM_PER_THREAD));
    }
  });
}
