// The things that work can name: memory of each kind, code and events.
#pragma once

#include "tests/stress/program.hpp"

namespace stress {

enum class Kind { small, large, pooled, mapped, pinned, registered, module, library, event };

constexpr std::size_t granule = std::size_t{2} << 20;

struct Resource {
  bool is_memory() const { return kind < Kind::module; }
  bool is_code() const { return kind == Kind::module || kind == Kind::library; }

  Kind kind;
  bool alive = true;
  CUdeviceptr base = 0;
  CUdeviceptr word = 0;     // the one word of the memory that work uses
  std::uint32_t value = 0;  // what that word must hold
  CUmodule module{};
  CUlibrary library{};
  CUfunction add_one{}, add_one_in_struct{};
  bool as_kernels = false;  // those two are a library's CUkernel handles
  CUevent event{};
};

// Memory is set in the stream, and is ready for the stream's later work.
Resource make_resource(Program& p, Kind kind, CUstream stream);
// The resource must be idle.
void destroy_resource(Program& p, Resource& resource, CUstream stream);
// Unmaps idle memory of Kind::mapped, and maps new physical memory at its address.
void map_again(Program& p, Resource& memory, CUstream stream);
CUmemAllocationProp physical_properties();

enum class Passing { separately, packed, in_struct };

// A launch that adds 1 to a word. It points into itself.
struct AddOne {
  AddOne(const Resource& code, CUdeviceptr word, Passing passing);
  AddOne(const AddOne&) = delete;
  AddOne& operator=(const AddOne&) = delete;

  void launch(Program& p, CUstream stream) const;

  CUDA_KERNEL_NODE_PARAMS node;

 private:
  CUfunction function_;
  std::uint64_t words_[3];
  std::size_t packed_size_ = sizeof(CUdeviceptr) + sizeof(int);
  void* arguments_[2] = {&words_[0], &words_[1]};
  void* extra_[5] = {CU_LAUNCH_PARAM_BUFFER_POINTER, words_, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &packed_size_, CU_LAUNCH_PARAM_END};
};

}  // namespace stress
