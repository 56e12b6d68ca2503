// A pool that tells of its blocks through cuguard.h. The driver sees none of these frees.
#include "include/cuguard.h"
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

CUdeviceptr take_block(const Buffer& arena, std::size_t offset, std::size_t bytes = small_bytes) {
  const CUdeviceptr block = arena.address + offset;
  cuguard_block_allocated(reinterpret_cast<const void*>(block), bytes);
  return block;
}

void return_block(CUdeviceptr block) { cuguard_block_freed(reinterpret_cast<const void*>(block)); }

}  // namespace

SCENARIOS {
  // The pool cannot be made to keep an address back, so the new owner is overwritten either way.
  Scenario("memory/blocks/workspace-is-regrown")
      .reports({"graph-uses-freed",
                {"launched", "1 KiB", "freed"},
                {"launched", {"freed", "return_block"}, "captured as argument 1 of add_one"},
                "warning"})
      .runs_with_twin([](bool mistaken) {
        const Buffer arena(Memory::device, large_bytes);
        const CUdeviceptr neighbour = take_block(arena, 0);
        const CUdeviceptr workspace = take_block(arena, small_bytes);
        CUgraphExec executable = into_executable(capture_graph(write_by_kernel, workspace));
        CHECK(replay(executable));
        const CUdeviceptr returned = mistaken ? workspace : neighbour;
        return_block(returned);
        const CUdeviceptr newcomer = take_block(arena, returned - arena.address);
        write_int(newcomer, 0);
        CHECK(replay(executable));
        REQUIRE(is_untouched(newcomer) != mistaken);
      });

  Scenario("memory/blocks/pinned-staging-goes-back")
      .bare(Ending::fails, "is_untouched")
      .reports(
          {"graph-uses-freed",
           {"launched", "1 KiB", "freed"},
           {"launched", {"freed", "return_block"}, "captured as a buffer of cuMemcpyHtoDAsync"},
           "error"})
      .runs_with_twin([](bool mistaken) {
        const Buffer arena(Memory::pinned, large_bytes), to;
        const CUdeviceptr staging = take_block(arena, 0);
        const CUdeviceptr neighbour = take_block(arena, small_bytes);
        CUgraphExec executable = into_executable(capture_graph([&](CUstream stream) {
          return cuMemcpyHtoDAsync(to.address, arena.on_host(), small_bytes, stream);
        }));
        const CUdeviceptr returned = mistaken ? staging : neighbour;
        return_block(returned);
        *reinterpret_cast<int*>(take_block(arena, returned - arena.address, 512)) = 50;
        const CUresult launched = replay(executable);
        REQUIRE(is_untouched(to.address));
        EXPECT(launched, refused_if(mistaken));
      });

  // The twin orders the new owner's stream after the side stream, as record_stream would.
  Scenario("memory/full/block-is-reused-under-a-side-stream")
      .set("CUGUARD_MEMORY_CHECK", "full")
      .reports({"free-while-in-use", {}, {"used*", {"freed", "return_block"}, "reused"}, "warning"})
      .runs_with_twin([](bool mistaken) {
        const Buffer arena(Memory::device, large_bytes);
        CUstream home = make_stream(), side = make_stream();
        const CUdeviceptr block = take_block(arena, 0);
        const HeldWork work(side);
        CHECK(write_by_kernel(side, block));
        return_block(block);
        const CUdeviceptr newcomer = take_block(arena, 0, 2 * small_bytes);
        if (!mistaken) wait_for(home, side);
        CHECK(cuMemsetD32Async(newcomer, 0, 1, home));
        if (mistaken && !is_guarded()) CHECK(cuStreamSynchronize(home));
        work.release();
        CHECK(cuCtxSynchronize());
        if (!mistaken || !is_guarded()) REQUIRE(is_untouched(newcomer) != mistaken);
      });
}
