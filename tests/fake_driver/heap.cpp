#include "heap.hpp"

#include <algorithm>
#include <utility>

#include "address_space.hpp"
#include "context.hpp"
#include "os/os.hpp"

namespace fake {
namespace {

constexpr std::size_t pool_chunk_size = std::size_t{32} << 20;
constexpr std::size_t largest_carved_block = granularity / 2;

}  // namespace

Heap::~Heap() {
  for (Chunk& chunk : chunks_) {
    unmap(chunk);
    free_addresses(chunk.base, chunk.size);
  }
}

std::size_t Heap::block_size(std::size_t size) const {
  // A limited device protects each managed allocation by itself, so they share no page.
  const bool alone = kind_ == MemoryKind::managed || (!of_pool_ && size > largest_carved_block);
  return round_up(size, alone ? granularity : block_alignment);
}

CUdeviceptr Heap::take(std::size_t size) {
  require(size <= device_memory, CUDA_ERROR_OUT_OF_MEMORY);
  size = block_size(size);
  for (Chunk& chunk : chunks_) {
    const CUdeviceptr base = chunk.room.take(size, block_alignment);
    if (base == 0) continue;
    try {
      map(chunk);
    } catch (const Failure&) {
      give_back(base, size);
      throw;
    }
    return base;
  }
  const std::size_t chunk_size = round_up(size, of_pool_ ? pool_chunk_size : granularity);
  chunks_.push_back({reserve_addresses(chunk_size), chunk_size});
  return take(size);
}

void Heap::give_back(CUdeviceptr base, std::size_t size) {
  const auto chunk = std::ranges::find_if(chunks_, [&](auto& it) { return it.room.covers(base); });
  chunk->room.give_back(base, block_size(size));
  if (of_pool_ || !chunk->room.all_free()) return;
  unmap(*chunk);
  free_addresses(chunk->base, chunk->size);
  chunks_.erase(chunk);
}

void Heap::trim_to(std::size_t size) {
  for (Chunk& chunk : chunks_) {
    if (mapped_size_ > size && chunk.room.all_free()) unmap(chunk);
  }
}

void Heap::map(Chunk& chunk) {
  if (chunk.mapped) return;
  const bool on_device = kind_ == MemoryKind::device;
  if (on_device) take_device_memory(device_, chunk.size);
  chunk.mapped = true;
  mapped_size_ += chunk.size;
  if (!os::commit_pages(pointer_to(chunk.base), chunk.size)) {
    unmap(chunk);
    fail(CUDA_ERROR_OUT_OF_MEMORY);
  }
  map_for_device(chunk.base, {chunk.size, pointer_to(chunk.base), !on_device});
}

void Heap::unmap(Chunk& chunk) {
  if (!std::exchange(chunk.mapped, false)) return;
  unmap_for_device(chunk.base);
  os::decommit_pages(pointer_to(chunk.base), chunk.size);
  mapped_size_ -= chunk.size;
  if (kind_ == MemoryKind::device) return_device_memory(device_, chunk.size);
}

}  // namespace fake
