// CUGUARD_MEMORY_CHECK=full: queued work against frees, unmaps and the host's own writes.
#include <algorithm>

#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"
#include "tests/support/log.hpp"

using namespace scenarios;

namespace {

Scenario fully_checked(const std::string& name) {
  return Scenario("memory/full/" + name).set("CUGUARD_MEMORY_CHECK", "full");
}

// `use` queues a write of the buffer. The twin's free follows it through an event.
void free_under_a_side_stream(const Buffer& buffer, const std::function<CUresult(CUstream)>& use,
                              bool mistaken) {
  CUstream home = make_stream(), side = make_stream();
  const HeldWork work(side);
  CHECK(use(side));
  if (!mistaken) wait_for(home, side);
  CHECK(cuMemFreeAsync(buffer.address, home));
  CUdeviceptr newcomer = 0;
  CHECK(cuMemAllocAsync(&newcomer, buffer.bytes, home));
  CHECK(cuMemsetD32Async(newcomer, 0, 1, home));
  if (mistaken && !is_guarded()) {
    CHECK(cuStreamSynchronize(home));
  } else {
    pause_ms(20);
    EXPECT(cuStreamQuery(home), CUDA_ERROR_NOT_READY);
  }
  work.release();
  CHECK(cuCtxSynchronize());
  REQUIRE(is_untouched(newcomer));
}

// The work is over when this returns, but the program has no proof of that.
void let_finish_unproved(CUstream stream) {
  volatile int* marker = pinned_int();
  CHECK(add_one(stream, marker));
  REQUIRE(eventually([=] { return *marker == 1; }));
}

void upload_whole(const Buffer& to, const Buffer& from, CUstream stream) {
  CHECK(cuMemcpyHtoDAsync(to.address, from.on_host(), from.bytes, stream));
}

void refill(const Buffer& buffer, int value) {
  std::fill_n(buffer.on_host(), buffer.bytes / sizeof(int), value);
}

}  // namespace

SCENARIOS {
  const auto racing = [](const char* end, const char* severity) {
    return Report{"free-while-in-use", {}, {end, "used*"}, severity};
  };
  const struct {
    std::string name;
    Writer writer;
    const char* severity;
  } uses[] = {{"kernel", write_by_kernel, "warning"}, {"copy", write_by_copy, "error"}};

  for (const auto& use : uses) {
    fully_checked("freed-under-a-" + use.name)
        .bare(Ending::fails, "is_untouched")
        .reports(racing("freed", use.severity))
        .runs_with_twin([writer = use.writer](bool mistaken) {
          source_of_one();
          const Buffer buffer(Memory::pool, large_bytes);
          free_under_a_side_stream(
              buffer, [&](CUstream side) { return writer(side, buffer.address); }, mistaken);
        });

    fully_checked("freed-before-a-" + use.name)
        .bare(Ending::fails, "is_untouched")
        .reports({"use-after-destroy", {}, {"used", "freed"}, use.severity})
        .runs_with_twin([use](bool mistaken) {
          source_of_one();
          const Buffer buffer, other;
          CHECK((mistaken ? buffer : other).release());
          const Buffer newcomer;
          const CUresult queued = use.writer(CU_STREAM_PER_THREAD, buffer.address);
          REQUIRE(is_untouched(newcomer.address));
          EXPECT(queued, refused_if(mistaken && use.name == "copy"));
        });
  }

  fully_checked("freed-under-a-graph")
      .bare(Ending::fails, "is_untouched")
      .reports(racing("freed", "error"))
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer(Memory::pool, large_bytes);
        CUgraphExec executable = into_executable(capture_graph(write_by_set, buffer.address));
        CHECK(replay(executable));
        free_under_a_side_stream(
            buffer, [=](CUstream side) { return cuGraphLaunch(executable, side); }, mistaken);
      });

  // Nothing goes wrong in this run. The twin has its proof from a query.
  fully_checked("judges-by-order-not-by-timing")
      .reports(racing("freed", "error"))
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer(Memory::pool);
        CUstream side = make_stream();
        CHECK(write_by_set(side, buffer.address));
        let_finish_unproved(side);
        if (!mistaken) REQUIRE(eventually([=] { return cuStreamQuery(side) == CUDA_SUCCESS; }));
        on_another_thread([&] { CHECK(cuMemFreeAsync(buffer.address, make_stream())); });
      });

  fully_checked("every-kind-of-order-counts").runs([] {
    CUstream user = make_stream(CU_STREAM_DEFAULT), home = make_stream(), third = make_stream();
    const auto used = [=](Memory kind = Memory::pool) {
      const Buffer buffer(kind);
      CHECK(write_by_set(user, buffer.address));
      return buffer.address;
    };
    CHECK(cuMemFreeAsync(used(), user));
    CHECK(cuMemFreeAsync(used(), CU_STREAM_LEGACY));
    CHECK(cuMemFree(used(Memory::device)));  // waits for every stream

    const std::function<void()> orders[] = {
        [=] { wait_for(third, user), wait_for(home, third); },
        [=] { wait_for(third, user), CHECK(cuStreamSynchronize(third)); },
        [=] { on_another_thread([=] { CHECK(cuStreamSynchronize(user)); }); },
        [] { CHECK(cuCtxSynchronize()); },
        [=] {
          CUevent event = make_event();
          CHECK(cuEventRecord(event, user));
          CHECK(cuEventSynchronize(event));
        },
    };
    for (const auto& order : orders) {
      const CUdeviceptr address = used();
      order();
      CHECK(cuMemFreeAsync(address, home));
    }
  });

  fully_checked("unmapped-under-a-kernel")
      .bare(Ending::fails, "CUDA_ERROR_ILLEGAL_ADDRESS")
      .reports(racing("unmapped", "warning"))
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer(Memory::mapped, large_bytes);
        CUstream stream = make_stream();
        const HeldWork work(stream);
        CHECK(write_by_kernel(stream, buffer.address));
        if (!mistaken || is_guarded()) work.release_soon();
        if (!mistaken) CHECK(cuStreamSynchronize(stream));
        CHECK(buffer.release());
        work.release();
        CHECK(cuStreamSynchronize(stream));
      });

  // The stream is held until after the unmap, so a wait without a limit would never end.
  fully_checked("unmap-waits-only-until-the-timeout")
      .set("CUGUARD_SYNC_TIMEOUT", "0.1")
      .reports(racing("unmapped", "warning"))
      .runs([] {
        const Buffer buffer(Memory::mapped, large_bytes);
        CUstream stream = make_stream();
        const HeldWork work(stream);
        CHECK(write_by_kernel(stream, buffer.address));
        CHECK(buffer.release());
        buffer.map();
        work.release();
        CHECK(cuStreamSynchronize(stream));
      });

  // One member is stale in every launch, and is never read.
  fully_checked("tells-pointers-from-rubbish-in-a-struct")
      .bare(Ending::fails, "is_untouched")
      .reports({"use-after-destroy", {}, {"used", "freed"}, "warning"})
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer, stale(Memory::device, large_bytes), keeps_the_page_mapped;
        CHECK(stale.release());
        for (int i = 0; i < 100; ++i) {
          CHECK(write_by_struct(CU_STREAM_PER_THREAD, buffer.address, stale.address));
        }
        REQUIRE(read_int(buffer.address) == 100);
        if (mistaken) CHECK(buffer.release());
        const Buffer newcomer;
        CHECK(write_by_struct(CU_STREAM_PER_THREAD, buffer.address, stale.address));
        REQUIRE(is_untouched(newcomer.address));
      });

  fully_checked("second-free-spares-the-newcomer")
      .bare(Ending::fails, "is_allocated")
      .reports({"double-destroy", {}, {"freed again", "freed", "allocated"}, "error"})
      .runs_with_twin([](bool mistaken) {
        for (const std::size_t bytes : {small_bytes, large_bytes}) {
          const Buffer buffer(Memory::device, bytes);
          CHECK(buffer.release());
          const Buffer newcomer(Memory::device, bytes);
          if (!mistaken) continue;
          const CUresult freed = buffer.release();
          REQUIRE(is_allocated(newcomer.address));
          EXPECT(freed, CUDA_ERROR_INVALID_VALUE);
        }
      });

  const Report overwritten{"host-buffer-overwritten", {}, {"copied"}, "warning"};

  // Nothing can bring back the old contents, so the copy reads the new ones under cuguard too.
  fully_checked("source-is-refilled-before-the-copy")
      .reports(overwritten)
      .runs_with_twin([](bool mistaken) {
        const Buffer from(Memory::pinned, large_bytes), to(Memory::device, large_bytes);
        CUstream stream = make_stream();
        refill(from, 1);
        const HeldWork work(stream);
        upload_whole(to, from, stream);
        if (mistaken) refill(from, 2);
        work.release();
        CHECK(cuStreamSynchronize(stream));
        refill(from, 3);
        REQUIRE(read_int(to.address) == (mistaken ? 2 : 1));
      });

  // The next step's copy gives the mistake away, though the first one won the race.
  fully_checked("source-is-refilled-for-the-next-step")
      .reports(overwritten)
      .runs_with_twin([](bool mistaken) {
        const Buffer from(Memory::registered, 64 * small_bytes), to(Memory::device, from.bytes);
        CUstream stream = make_stream();
        CUevent copied = make_event();
        upload_whole(to, from, stream);
        CHECK(cuEventRecord(copied, stream));
        let_finish_unproved(stream);
        if (!mistaken) CHECK(cuEventSynchronize(copied));
        refill(from, 1);
        upload_whole(to, from, stream);
        REQUIRE(has_reported() == (mistaken && is_guarded()));
        CHECK(cuStreamSynchronize(stream));
      });

  // In each case the source changes after the copy is queued, and rightly so.
  fully_checked("source-is-written-in-stream-order").runs([] {
    const Buffer pinned(Memory::pinned), pageable(Memory::pageable), to;
    CUstream stream = make_stream();
    upload_whole(to, pageable, stream);  // is staged before the call returns
    refill(pageable, 1);

    const std::function<CUresult()> writers[] = {
        [&] { return write_by_kernel(stream, pinned.address); },
        [&] { return cuMemcpyDtoHAsync(pinned.on_host(), source_of_one(), sizeof(int), stream); },
        [&] { return cuLaunchHostFunc(stream, add_ten, pinned.on_host()); },
    };
    source_of_one();
    for (const auto& write : writers) {
      for (const bool writes_first : {true, false}) {
        refill(pinned, 0);
        const HeldWork work(stream);
        if (writes_first) CHECK(write());
        upload_whole(to, pinned, stream);
        if (!writes_first) CHECK(write());
        work.release();
        CHECK(cuStreamSynchronize(stream));
        REQUIRE(*pinned.on_host() != 0 && is_untouched(to.address) != writes_first);
      }
    }
  });
}
