// Memory of each kind, and work that names it.
#pragma once

#include <cstddef>

#include "tests/scenarios/host/host.hpp"

namespace scenarios {

inline constexpr std::size_t mebibyte = std::size_t{1} << 20;
// Allocations of up to 1 MiB share pages, and larger ones have their own.
inline constexpr std::size_t small_bytes = 1024, large_bytes = 4 * mebibyte;

enum class Memory { device, pool, mapped, managed, pinned, registered, pageable };

// Its first int starts as 0. Only release() frees it, as often as it is called.
struct Buffer {
  explicit Buffer(Memory memory = Memory::device, std::size_t size = small_bytes);
  // Frees, unmaps or unregisters. Pool memory is freed in the order of the per-thread stream.
  CUresult release() const;
  // Puts new physical memory at the address of a mapped buffer.
  void map() const;
  int* on_host() const { return reinterpret_cast<int*>(address); }

  Memory kind;
  std::size_t bytes;
  CUdeviceptr address = 0;
};

// These use the per-thread stream and wait for it, so they prove nothing about any other.
int read_int(CUdeviceptr address);
void write_int(CUdeviceptr address, int value);
inline bool is_untouched(CUdeviceptr address) { return read_int(address) == 0; }
bool is_allocated(CUdeviceptr address);
// Device memory that holds 1.
CUdeviceptr source_of_one();

// Work that turns a 0 at the address into 1.
using Writer = CUresult (*)(CUstream stream, CUdeviceptr address);
CUresult write_by_kernel(CUstream stream, CUdeviceptr address);
CUresult write_by_copy(CUstream stream, CUdeviceptr address);
CUresult write_by_set(CUstream stream, CUdeviceptr address);
// The kernel never reads `unused`.
CUresult write_by_struct(CUstream stream, CUdeviceptr address, CUdeviceptr unused);

CUgraph capture_graph(const std::function<CUresult(CUstream)>& work);
CUgraph capture_graph(Writer writer, CUdeviceptr address);
// Destroys the graph, so that only the executable one names anything.
CUgraphExec into_executable(CUgraph graph);
// Launches and waits. It returns the launch's result, and requires that the context is still
// usable.
CUresult replay(CUgraphExec executable);

inline CUresult refused_if(bool refused) {
  return refused ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace scenarios
