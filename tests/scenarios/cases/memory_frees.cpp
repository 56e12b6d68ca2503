// What becomes of a free: kept back for a graph without the host's noticing, or made twice.
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

std::size_t available_bytes() {
  std::size_t available = 0, total = 0;
  CHECK(cuMemGetInfo(&available, &total));
  return available;
}

CUgraphExec free_under_a_graph(int count, std::size_t bytes) {
  std::vector<Buffer> buffers;
  buffers.reserve(count);
  for (int i = 0; i < count; ++i) buffers.emplace_back(Memory::device, bytes);
  CUgraphExec executable = into_executable(capture_graph([&](CUstream stream) {
    for (const Buffer& buffer : buffers) CHECK(write_by_kernel(stream, buffer.address));
    return CUDA_SUCCESS;
  }));
  for (const Buffer& buffer : buffers) CHECK(buffer.release());
  return executable;
}

// As llama.cpp and XLA do. Returns how often the address came back.
int replay_only_where_addresses_match() {
  int matches = 0;
  for (const auto& [kind, bytes] : {std::pair{Memory::device, small_bytes},
                                    {Memory::device, large_bytes},
                                    {Memory::pool, large_bytes}}) {
    const Buffer first(kind, bytes);
    CUgraphExec executable = into_executable(capture_graph(write_by_set, first.address));
    CHECK(replay(executable));
    CHECK(first.release());

    const Buffer second(kind, bytes);
    if (second.address == first.address) {
      ++matches;
    } else {
      CHECK(cuGraphExecDestroy(executable));
      executable = into_executable(capture_graph(write_by_set, second.address));
    }
    CHECK(replay(executable));
    REQUIRE(read_int(second.address) == 1);
  }
  return matches;
}

void replay_into_a_newcomer(Writer writer) {
  const Buffer buffer;
  CUgraphExec executable = into_executable(capture_graph(writer, buffer.address));
  CHECK(buffer.release());
  const Buffer newcomer;
  CHECK(replay(executable));
  REQUIRE(read_int(newcomer.address) == 1);
}

}  // namespace

SCENARIOS {
  const Report twice{"double-destroy", {}, {"freed again", "freed", "allocated"}, "error"};

  for (const auto& [name, kind] : {std::pair{"device", Memory::device},
                                   {"in-stream-order", Memory::pool},
                                   {"pinned", Memory::pinned}}) {
    // The twin's second free is of a new allocation, most likely at the same address.
    Scenario(std::string("memory/freed-twice/") + name)
        .reports(twice)
        .runs_with_twin([kind = kind](bool mistaken) {
          const Buffer buffer(kind);
          CHECK(buffer.release());
          EXPECT((mistaken ? buffer : Buffer(kind)).release(), refused_if(mistaken));
        });
  }

  Scenario("memory/kept-back/reads-as-freed")
      .reports(twice)
      .reports({"use-after-destroy", {}, {"used", "freed", "allocated"}, "error", 2})
      .runs([] {
        const Buffer buffer, other;
        into_executable(capture_graph(write_by_kernel, buffer.address));
        CHECK(buffer.release());

        REQUIRE(!is_allocated(buffer.address) && !is_allocated(buffer.address + 8));
        CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        unsigned type = CU_MEMORYTYPE_DEVICE;
        void* answer = &type;
        CHECK(cuPointerGetAttributes(1, &attribute, &answer, buffer.address));
        REQUIRE(type == 0);
        CUdeviceptr base = 0;
        std::size_t size = 0;
        EXPECT(cuMemGetAddressRange(&base, &size, buffer.address), CUDA_ERROR_NOT_FOUND);
        int value = 0;
        EXPECT(cuMemcpyHtoD(buffer.address, &value, sizeof value), CUDA_ERROR_INVALID_VALUE);
        EXPECT(cuMemcpyDtoH(&value, buffer.address, sizeof value), CUDA_ERROR_INVALID_VALUE);
        EXPECT(buffer.release(), CUDA_ERROR_INVALID_VALUE);
        REQUIRE(is_allocated(other.address));
      });

  Scenario("memory/kept-back/free-still-waits").runs([] {
    const Buffer buffer;
    into_executable(capture_graph(write_by_kernel, buffer.address));
    const HeldWork work(make_stream());
    work.release_soon();
    CHECK(buffer.release());
    REQUIRE(work.is_done());
  });

  // On a GPU, other processes change how much memory is available.
  Scenario("memory/kept-back/costs-no-more-than-its-budget").needs(fake_driver).runs([] {
    source_of_one();
    const std::size_t at_first = available_bytes();
    free_under_a_graph(4, large_bytes);
    REQUIRE(available_bytes() == at_first);
    CUgraphExec executable = free_under_a_graph(64, mebibyte);
    REQUIRE(available_bytes() + 32 * mebibyte >= at_first);
    CHECK(cuGraphExecDestroy(executable));
    CHECK(Buffer().release());
    REQUIRE(available_bytes() == at_first);
  });

  Scenario("memory/kept-back/fails-no-allocation").needs(fake_driver).runs([] {
    source_of_one();
    CUdeviceptr ballast = 0;
    // In pieces, since a system may refuse to commit it all at once.
    for (std::size_t left = available_bytes() / large_bytes - 10; left > 0;) {
      const std::size_t piece = std::min<std::size_t>(left, 256);
      CHECK(cuMemAlloc(&ballast, piece * large_bytes));
      left -= piece;
    }
    for (const Memory kind : {Memory::device, Memory::mapped, Memory::pool}) {
      free_under_a_graph(24, mebibyte);
      CHECK(Buffer(kind, 32 * mebibyte).release());
    }
  });

  Scenario("memory/kept-back/ends-with-its-context").runs([] {
    free_under_a_graph(1, small_bytes);
    free_under_a_graph(1, large_bytes);
    CHECK(cuDevicePrimaryCtxReset(0));
    use_device();
    for (const Buffer& buffer : {Buffer(), Buffer(), Buffer(Memory::device, large_bytes)}) {
      REQUIRE(is_allocated(buffer.address));
      CUgraph graph = capture_graph(write_by_set, buffer.address);
      run_graph(graph);
      CHECK(cuGraphDestroy(graph));
      REQUIRE(read_int(buffer.address) == 1);
      CHECK(buffer.release());
    }
  });

  Scenario("memory/compares-addresses/protect").runs([] { replay_only_where_addresses_match(); });
  Scenario("memory/compares-addresses/report").set("CUGUARD_ON_FINDING", "report").runs([] {
    REQUIRE(replay_only_where_addresses_match() == 3);
  });

  // The first free is harmless, since the address comes back. The second is not.
  Scenario("memory/report-refuses-nothing")
      .set("CUGUARD_ON_FINDING", "report")
      .reports({"graph-uses-freed", {}, {"launched", "freed", "captured as *"}, "error"})
      .runs([] {
        const Buffer buffer, keeps_the_page_mapped;
        CUgraphExec executable = into_executable(capture_graph(write_by_set, buffer.address));
        CHECK(buffer.release());
        const Buffer successor;
        REQUIRE(successor.address == buffer.address);
        CHECK(replay(executable));
        CHECK(successor.release());
        CHECK(replay(executable));
      });

  Scenario("memory/kept-back/an-empty-copy-may-name-it").needs(fake_driver).runs([] {
    const Buffer buffer, other;
    into_executable(capture_graph(write_by_kernel, buffer.address));
    CHECK(buffer.release());
    CHECK(cuMemcpyDtoDAsync(buffer.address, other.address, 0, make_stream()));
  });

  // The first launch is what makes cuguard list the pageable sources.
  Scenario("memory/graph/pageable-source-of-a-disabled-node")
      .bare(Ending::crashes)
      .reports({"graph-uses-freed", {"pageable"}, {"launched", "captured as *"}, "error"})
      .runs_with_twin([](bool mistaken) {
        const Buffer from(Memory::pageable, large_bytes), to;
        CUgraph graph = capture_graph([&](CUstream stream) {
          return cuMemcpyHtoDAsync(to.address, from.on_host(), to.bytes, stream);
        });
        CUgraphExec executable = instantiate(graph);
        CHECK(replay(executable));
        CUgraphNode copy = nullptr;
        std::size_t count = 1;
        CHECK(cuGraphGetNodes(graph, &copy, &count));
        CHECK(cuGraphNodeSetEnabled(executable, copy, mistaken ? 1 : 0));
        CHECK(from.release());
        EXPECT(replay(executable), refused_if(mistaken));
      });

  Scenario("memory/off").set("CUGUARD_MEMORY_CHECK", "off").runs([] {
    replay_into_a_newcomer(write_by_set);
    const Buffer buffer;
    CHECK(buffer.release());
    EXPECT(buffer.release(), CUDA_ERROR_INVALID_VALUE);
  });

  // Such a driver does not say where a kernel's arguments lie.
  Scenario("memory/before-cuda-12.4")
      .needs(fake_driver)
      .set("FAKE_CUDA_VERSION", "12030")
      .bare(Ending::fails, "not CUDA_ERROR_INVALID_VALUE")
      .reports({"graph-uses-freed", {}, {"launched", "freed", "captured as *"}, "error"})
      .runs([] {
        replay_into_a_newcomer(write_by_kernel);
        const Buffer buffer;
        CUgraphExec executable = into_executable(capture_graph(write_by_copy, buffer.address));
        CHECK(buffer.release());
        EXPECT(replay(executable), CUDA_ERROR_INVALID_VALUE);
      });
}
