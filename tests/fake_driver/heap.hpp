// Carves blocks from mapped chunks, lowest address first, so a freed address comes back at once.
#pragma once

#include <list>

#include "ranges.hpp"

namespace fake {

enum class MemoryKind { device, pinned, registered, managed };

constexpr std::size_t block_alignment = 512;

// A context's heap maps a large block alone, and unmaps a chunk as soon as it is empty. A pool's
// carves every block from large chunks, which stay mapped until it is trimmed.
class Heap {
 public:
  Heap(MemoryKind kind, CUdevice device, bool of_pool)
      : kind_(kind), device_(device), of_pool_(of_pool) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  CUdeviceptr take(std::size_t size);
  void give_back(CUdeviceptr base, std::size_t size);
  // Unmaps empty chunks while more than this is mapped. They keep their addresses.
  void trim_to(std::size_t size);
  std::size_t block_size(std::size_t size) const;

 private:
  struct Chunk {
    CUdeviceptr base;
    std::size_t size;
    FreeRanges room{base, size};
    bool mapped = false;
  };

  void map(Chunk& chunk);
  void unmap(Chunk& chunk);

  MemoryKind kind_;
  CUdevice device_;
  bool of_pool_;
  std::size_t mapped_size_ = 0;
  std::list<Chunk> chunks_;
};

}  // namespace fake
