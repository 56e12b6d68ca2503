// What one node of a graph names.
#pragma once

#include <absl/container/inlined_vector.h>

#include "runtime/state/memory/kernels.hpp"
#include "runtime/state/memory/memory.hpp"

namespace cuguard {

struct Use {
  GraphRef resource;
  std::uintptr_t address = 0;
  // Null where the use is certain, as that of a copy is.
  const ArgumentWord* word = nullptr;
};

// Graphs that were copied from one another share these. `uses` needs Locked<Memory>.
struct Operation {
  CallSite site;
  const char* verb;  // "captured", "added" or "set"
  const char* call;
  bool is_set = false;  // of memory, to a value
  const Kernel* kernel = nullptr;
  absl::InlinedVector<Use, 6> uses;

  Operand operand(const Use& use) const { return {call, kernel, use.word}; }
  // "captured as argument 3 of fill"
  std::string describe(const Use& use) const;
};

using OperationPtr = std::shared_ptr<Operation>;

// Each name() adds what some parameters name. They take locks and call the driver.
class OperationBuilder {
 public:
  OperationBuilder(Call& call, const char* verb);

  void name(const KernelCall& launch);
  void name(CUevent event);
  // Bytes that are certain to be read or written.
  void name(CUdeviceptr address, std::size_t size = 1);
  void name(const CUDA_KERNEL_NODE_PARAMS_v1* params);
  void name(const CUDA_KERNEL_NODE_PARAMS_v2* params);
  void name(const CUDA_MEMCPY3D* params);
  void name(const CUDA_MEMSET_NODE_PARAMS* params);
  void name(const CUDA_BATCH_MEM_OP_NODE_PARAMS* params);
  void name(const CUgraphNodeParams* params);
  // For a call that takes a place in a stream.
  void name_arguments_of_call();

  // Null if it names nothing.
  OperationPtr finish();

 private:
  bool name_in(Memory& memory, os::AddressRange range, const ArgumentWord* word);
  template <class Params>
  void name_set(const Params& params);
  void name_handle(Kind kind, void* handle);
  void name_pageable(std::uintptr_t address);
  void name_operations(std::span<const CUstreamBatchMemOpParams> operations);

  Call& call_;
  OperationPtr operation_;
};

}  // namespace cuguard
