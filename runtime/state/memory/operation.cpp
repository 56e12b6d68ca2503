#include "runtime/state/memory/operation.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "runtime/base/os/pages.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard {
namespace {

struct HandleWatcher : Watcher {
  ResourcePtr handle = make_resource(Resource::Type::handle);

  void on_death(const Record& record) override { Locked<Memory>()->bury(handle, record.death); }
};

template <class Params>
KernelCall call_in(const Params& params) {
  auto* function = params.func != nullptr ? params.func : reinterpret_cast<CUfunction>(params.kern);
  return {function, params.kernelParams, params.extra};
}

// Code on the GPU may then change the node's arguments, unseen.
bool is_updatable_on_device(const CUlaunchConfig* config) {
  if (config == nullptr || config->attrs == nullptr) return false;
  return std::ranges::any_of(std::span(config->attrs, config->numAttrs), [](const auto& each) {
    return each.id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE &&
           each.value.deviceUpdatableKernelNode.deviceUpdatable != 0;
  });
}

}  // namespace

std::string Operation::describe(const Use& use) const {
  const Resource::Type type = use.resource->type;
  if (type == Resource::Type::code) return fmt::format("{} as kernel {}", verb, kernel->name());
  if (type == Resource::Type::handle) return fmt::format("{} as an argument of {}", verb, call);
  return fmt::format("{} as {}", verb, operand(use).describe());
}

OperationBuilder::OperationBuilder(Call& call, const char* verb)
    : call_(call), operation_(std::make_shared<Operation>()) {
  operation_->verb = verb;
  operation_->call = call.entry.name;
}

// Returns false if the address is in memory that is known not to be in use.
bool OperationBuilder::name_in(Memory& memory, os::AddressRange range, const ArgumentWord* word) {
  const std::uintptr_t address = range.begin;
  const ResourcePtr& allocation = memory.allocation_at(address);
  if (allocation == nullptr) return true;
  if (!allocation->is_live()) return false;
  if (allocation->is_graph_pool) {
    if (word != nullptr && !memory.blocks.holds(address)) return true;
  } else if (ResourcePtr block = memory.blocks.find(address)) {
    allocation->has_blocks = true;
    operation_->uses.push_back({GraphRef(std::move(block)), address, word});
  } else if (allocation->has_blocks && word != nullptr) {
    return false;
  }
  operation_->uses.push_back({GraphRef(allocation), address, word});
  // A range may run on through further mappings.
  if (allocation->type != Resource::Type::mapped || range.end <= allocation->range.end) return true;
  memory.for_each_allocation({allocation->range.end, range.end}, [&](const ResourcePtr& next) {
    if (next->is_live()) operation_->uses.push_back({GraphRef(next), next->range.begin, word});
  });
  return true;
}

void OperationBuilder::name(const KernelCall& launch) {
  if (launch.function == nullptr) return;
  const auto [kernel, code] = loaded_kernel_of(launch.function);
  operation_->kernel = kernel;
  const Locked<Memory> memory;
  if (code != nullptr) operation_->uses.push_back({GraphRef(code)});
  launch.for_each_word(*kernel, [&](ArgumentWord& word, std::uintptr_t value) {
    if (memory->may_be_address(value) && !name_in(*memory, {value, value + 1}, &word)) {
      word.holds_rubbish = !word.is_whole_argument;
    }
  });
}

void OperationBuilder::name_handle(Kind kind, void* handle) {
  if (kind != Kind::event && kind != Kind::array) return;
  const Registry registry(kind, handle);
  Record* record = registry.find_live(kind, handle);
  if (record == nullptr) return;
  if (record->watcher == nullptr) {
    auto watcher = std::make_unique<HandleWatcher>();
    watcher->handle->handle_name = record->name();
    record->watcher = std::move(watcher);
  }
  operation_->uses.push_back({GraphRef(static_cast<HandleWatcher&>(*record->watcher).handle)});
}

void OperationBuilder::name(CUevent event) { name_handle(Kind::event, event); }

void OperationBuilder::name(CUdeviceptr address, std::size_t size) {
  const std::size_t earlier = operation_->uses.size();
  name_in(*Locked<Memory>(), {address, address + size}, nullptr);
  if (operation_->uses.size() == earlier) name_pageable(address);
}

// The driver knows nothing of a graph's own allocation either, but the host cannot read that.
void OperationBuilder::name_pageable(std::uintptr_t address) {
  if (driver::memory_type(address) != 0U || !os::is_mapped(address)) return;
  const ResourcePtr pageable = make_resource(Resource::Type::pageable, {address, address + 1});
  pageable->stack_owner = StackOwner::of(address);
  operation_->uses.push_back({GraphRef(pageable), address});
  Locked<Memory>()->check_launches_for(pageable);
}

void OperationBuilder::name(const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  name(KernelCall{params->func, params->kernelParams, params->extra});
}

void OperationBuilder::name(const CUDA_KERNEL_NODE_PARAMS_v2* params) { name(call_in(*params)); }

void OperationBuilder::name(const CUDA_MEMCPY3D* params) {
  if (params->srcMemoryType == CU_MEMORYTYPE_ARRAY) name_handle(Kind::array, params->srcArray);
  if (params->dstMemoryType == CU_MEMORYTYPE_ARRAY) name_handle(Kind::array, params->dstArray);
  for_each_address_in(*params, [&](std::uintptr_t address) {
    name(address, params->srcXInBytes + params->dstXInBytes == 0 ? params->WidthInBytes : 1);
  });
}

template <class Params>
void OperationBuilder::name_set(const Params& params) {
  operation_->is_set = true;
  name(params.dst, params.pitch * (params.height - 1) + params.width * params.elementSize);
}

void OperationBuilder::name(const CUDA_MEMSET_NODE_PARAMS* params) { name_set(*params); }

void OperationBuilder::name_operations(std::span<const CUstreamBatchMemOpParams> operations) {
  operation_->is_set = true;
  for (const CUstreamBatchMemOpParams& each : operations) {
    const CUstreamBatchMemOpType type = each.operation;
    if (type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64) {
      name(each.waitValue.address);
    } else if (type == CU_STREAM_MEM_OP_WRITE_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
      name(each.writeValue.address);
    }
  }
}

void OperationBuilder::name(const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  name_operations({params->paramArray, params->count});
}

void OperationBuilder::name(const CUgraphNodeParams* params) {
  switch (params->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return name(call_in(params->kernel));
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return name(&params->memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return name_set(params->memset);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return name(params->eventRecord.event);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return name(params->eventWait.event);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      return name_operations({params->memOp.paramArray, params->memOp.count});
    default:
      return;
  }
}

void OperationBuilder::name_arguments_of_call() {
  if (call_.entry.effect == Effect::launch) {
    const KernelCall launch = KernelCall::of(call_);
    const auto* config = call_.first<const CUlaunchConfig*>(Role::launch_config);
    return name(is_updatable_on_device(config) ? KernelCall{launch.function} : launch);
  }
  call_.for_each_handle([&](Kind kind, void* handle) { name_handle(kind, handle); });
  operation_->is_set = !std::string_view(call_.entry.name).starts_with("cuMemcpy");
  call_.for_each_address([&](std::uintptr_t address) { name(address, least_size(call_)); });
}

OperationPtr OperationBuilder::finish() {
  if (operation_->uses.empty()) return nullptr;
  operation_->site = call_.site();
  return std::move(operation_);
}

}  // namespace cuguard
