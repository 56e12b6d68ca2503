// Programs whose streams share memory that is freed in stream order, unmapped, or reused by a pool.
// A step that the judge calls a race is left out, or else is the program's last.
#include <algorithm>
#include <array>
#include <list>
#include <optional>

#include "include/cuguard.h"
#include "tests/stress/order_judge.hpp"
#include "tests/stress/resources.hpp"

namespace stress {
namespace {

constexpr std::size_t cell_size = 512;
constexpr std::size_t cell_count = 6;

enum class Source { stream_ordered, mapping, pool };

struct Buffer {
  Source source;
  CUdeviceptr base;
  std::size_t size;
  Operations needed;  // before any use: its allocation, or the uses of the pool's earlier blocks
  Operations uses;
};

struct Lane {
  CUstream stream;
  StreamKind kind;
};

struct Marker {
  CUevent event;
  std::optional<std::size_t> record;
};

void* block_address(CUdeviceptr base) { return reinterpret_cast<void*>(base); }

// Loaded once, because that is slow on a GPU.
const Resource& use_primary_context(Program& p) {
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&p.context, 0));
  OK(cuCtxSetCurrent(p.context));
  static const Resource code = [&] {
    Program loader{p.plan};
    return make_resource(loader, Kind::module, nullptr);
  }();
  return code;
}

class StreamsProgram {
 public:
  explicit StreamsProgram(Program& program) : p(program), code_(use_primary_context(p)) {
    lanes_.push_back({p.one_in(2) ? nullptr : CU_STREAM_LEGACY, StreamKind::legacy});
    for (unsigned count = 2 + p.below(3); count > 0; --count) {
      const bool blocks = p.one_in(3);
      Lane& lane = lanes_.emplace_back();
      lane.kind = blocks ? StreamKind::blocking : StreamKind::non_blocking;
      OK(cuStreamCreate(&lane.stream, blocks ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
    }
    for (Marker& marker : markers_) marker.event = new_event(p);
    OK(cuMemAlloc(&slab_, cell_count * cell_size));
  }

  // Returns the kind of race with which it ended, if any.
  const char* run() {
    const unsigned length = 20 + p.below(80);
    wanted_race_ = static_cast<Source>(p.below(3));
    for (unsigned step = 0; step < length && !raced_; ++step) take_step();
    may_race_ = p.plan.races;
    for (unsigned step = 0; step < 60 && may_race_ && !raced_; ++step) take_step();
    finish();
    constexpr const char* names[] = {"free", "unmap", "reuse"};
    return raced_ ? names[static_cast<int>(wanted_race_)] : "none";
  }

 private:
  void take_step() {
    const std::size_t lane = p.below(lanes_.size());
    const unsigned choice = p.below(20);
    if (choice < 3) return allocate(lane);
    if (choice < 9) return use(lane);
    if (choice < 13) return release(lane);
    if (choice < 16) return record(lane);
    if (choice < 19) return wait(lane);
    synchronize(lane);
  }

  std::size_t add(std::size_t lane, std::optional<std::size_t> record = {}) {
    return judge_.add(lane, lanes_[lane].kind, record);
  }

  bool follows(std::size_t lane, const Operations& earlier) const {
    return all_among(earlier, judge_.before_next(lane, lanes_[lane].kind));
  }

  bool commit_race(Source source) { return raced_ = may_race_ && source == wanted_race_; }

  auto any_buffer() { return std::next(buffers_.begin(), p.below(buffers_.size())); }

  std::span<Operations> cells_of(const Buffer& block) {
    return std::span(cells_).subspan((block.base - slab_) / cell_size, block.size / cell_size);
  }

  void allocate(std::size_t lane) {
    CUstream stream = lanes_[lane].stream;
    Buffer buffer{static_cast<Source>(std::min(p.below(4), 2U)), 0, cell_size};
    if (buffer.source == Source::pool) return allocate_block();
    if (buffer.source == Source::stream_ordered) {
      OK(cuMemAllocAsync(&buffer.base, buffer.size, stream));
      OK(cuMemsetD8Async(buffer.base, 0, buffer.size, stream));
      buffer.needed = buffer.uses.set(add(lane));
    } else {
      buffer.base = make_resource(p, Kind::mapped, stream).base;
      buffer.uses.set(add(lane));
    }
    buffers_.push_back(buffer);
  }

  void allocate_block() {
    const std::size_t cells = 1 + p.below(3);
    Buffer block{Source::pool, slab_ + p.below(cell_count - cells + 1) * cell_size,
                 cells * cell_size};
    for (const Buffer& other : buffers_) {
      if (other.base < block.base + block.size && block.base < other.base + other.size) return;
    }
    for (const Operations& earlier_uses : cells_of(block)) block.needed |= earlier_uses;
    cuguard_block_allocated(block_address(block.base), block.size);
    if (p.plan.trace)
      std::fprintf(stderr, "block allocated %llx, %u cells\n", block.base,
                   static_cast<unsigned>(cells));
    buffers_.push_back(block);
  }

  void use(std::size_t lane) {
    if (buffers_.empty()) return;
    Buffer& target = *any_buffer();
    Buffer& source = *any_buffer();
    const bool first_use = target.source == Source::pool && target.uses.none();
    const bool copies = &source != &target && follows(lane, source.needed) && p.one_in(2);
    if (!follows(lane, target.needed) && !(first_use && commit_race(Source::pool))) return;
    CUstream stream = lanes_[lane].stream;
    if (p.plan.trace) describe(lane, target.base);
    if (copies) {
      OK(cuMemcpyDtoDAsync(target.base, source.base, std::min(target.size, source.size), stream));
    } else if (p.one_in(4)) {
      OK(cuMemsetD8Async(target.base, 0, target.size, stream));
    } else {
      AddOne(code_, target.base, static_cast<Passing>(p.below(3))).launch(p, stream);
    }
    const std::size_t operation = add(lane);
    target.uses.set(operation);
    if (copies) source.uses.set(operation);
  }

  void release(std::size_t lane) {
    if (buffers_.empty()) return;
    const auto buffer = any_buffer();
    if (buffer->source == Source::stream_ordered) {
      // A free that does not even follow the allocation is another mistake.
      if (!follows(lane, buffer->needed)) return;
      if (!follows(lane, buffer->uses) && !commit_race(buffer->source)) return;
      add(lane);
    } else if (buffer->source == Source::mapping) {
      if (!all_among(buffer->uses, judge_.proved()) && !commit_race(buffer->source)) return;
    } else {
      for (Operations& uses : cells_of(*buffer)) uses |= buffer->uses;
    }
    if (p.plan.trace) describe(lane, buffer->base);
    give_back(*buffer, lanes_[lane].stream);
    buffers_.erase(buffer);
  }

  void give_back(const Buffer& buffer, CUstream stream) {
    if (buffer.source == Source::stream_ordered) {
      OK(cuMemFreeAsync(buffer.base, stream));
    } else if (buffer.source == Source::mapping) {
      OK(cuMemUnmap(buffer.base, granule));
      OK(cuMemAddressFree(buffer.base, granule));
    } else {
      cuguard_block_freed(block_address(buffer.base));
    }
  }

  void record(std::size_t lane) {
    Marker& marker = p.pick(markers_);
    if (p.plan.trace) describe(lane, &marker - markers_.data());
    OK(cuEventRecord(marker.event, lanes_[lane].stream));
    marker.record = add(lane);
  }

  void wait(std::size_t lane) {
    const Marker& marker = p.pick(markers_);
    if (!marker.record) return;
    if (p.plan.trace) describe(lane, &marker - markers_.data());
    OK(cuStreamWaitEvent(lanes_[lane].stream, marker.event, 0));
    add(lane, marker.record);
  }

  void synchronize(std::size_t lane) {
    CUstream stream = lanes_[lane].stream;
    const Marker& marker = p.pick(markers_);
    if (p.plan.trace) describe(lane, &marker - markers_.data());
    const unsigned choice = p.below(10);
    if (choice < 4) {
      p.one_of({CALL(cuStreamSynchronize(stream)), CALL(poll(cuStreamQuery, stream))});
      judge_.prove_stream(lane, lanes_[lane].kind);
    } else if (choice < 8 && marker.record) {
      p.one_of({CALL(cuEventSynchronize(marker.event)), CALL(poll(cuEventQuery, marker.event))});
      judge_.prove(*marker.record);
    } else if (choice == 8) {
      OK(cuMemcpyDtoH(&p.host_word, p.memory, sizeof p.host_word));
      judge_.prove(add(0));
    } else {
      OK(cuCtxSynchronize());
      judge_.prove_all();
    }
  }

  static CUresult poll(auto query, auto handle) {
    CUresult result = CUDA_ERROR_NOT_READY;
    while (result == CUDA_ERROR_NOT_READY) result = query(handle);
    return result;
  }

  void describe(std::size_t lane, unsigned long long subject) const {
    constexpr const char* kinds[] = {"legacy", "blocking", "non-blocking"};
    std::fprintf(stderr, "stream %u (%s), %llx: ", static_cast<unsigned>(lane),
                 kinds[static_cast<int>(lanes_[lane].kind)], subject);
  }

  void finish() {
    OK(cuCtxSynchronize());
    for (const Buffer& buffer : buffers_) give_back(buffer, nullptr);
    OK(cuCtxSynchronize());
    OK(cuMemFree(slab_));
    for (const Marker& marker : markers_) OK(cuEventDestroy(marker.event));
    for (const Lane& lane : std::span(lanes_).subspan(1)) OK(cuStreamDestroy(lane.stream));
  }

  Program& p;
  const Resource& code_;
  OrderJudge judge_;
  std::vector<Lane> lanes_;
  std::array<Marker, 3> markers_{};
  std::list<Buffer> buffers_;
  CUdeviceptr slab_ = 0;
  std::array<Operations, cell_count> cells_;  // the uses of every freed block that lay there
  Source wanted_race_{};
  bool may_race_ = false;
  bool raced_ = false;
};

}  // namespace

std::string run_streams_program(std::uint64_t seed, const Plan& plan) {
  Program p{plan, std::mt19937_64(seed)};
  StreamsProgram program(p);
  OK(cuMemAlloc(&p.memory, sizeof p.host_word));
  const std::string race = program.run();
  OK(cuMemFree(p.memory));
  return std::to_string(seed) + " race " + race + " calls " + std::to_string(p.calls);
}

void launch_without_pause(std::uint64_t launches, const std::function<void()>& measure) {
  const Plan plan;
  Program p{plan};
  const Resource& code = use_primary_context(p);
  const std::array streams{new_stream(p), new_stream(p), new_stream(p)};
  CUevent event = new_event(p);
  CUdeviceptr slab, scratch;
  OK(cuMemAlloc(&slab, granule));
  for (std::uint64_t round = 0, rounds = launches / 2; round < rounds; ++round) {
    if (round == rounds / 10) measure();
    CUstream stream = streams[round % streams.size()];
    const CUdeviceptr block = slab + p.below(64) * cell_size;
    if (round > 0) OK(cuStreamWaitEvent(stream, event, 0));
    cuguard_block_allocated(block_address(block), cell_size * (1 + p.below(4)));
    OK(cuMemAllocAsync(&scratch, cell_size, stream));
    AddOne(code, block, Passing::in_struct).launch(p, stream);
    AddOne(code, scratch, Passing::separately).launch(p, stream);
    OK(cuMemFreeAsync(scratch, stream));
    cuguard_block_freed(block_address(block));
    OK(cuEventRecord(event, stream));
  }
  measure();
  OK(cuCtxSynchronize());
}

}  // namespace stress
