// double-destroy and use-after-destroy for memory. The driver survives both, and may have reissued
// an address unseen, so its own error is the proof. Memory that cuguard holds is refused instead.
#include <fmt/core.h>

#include "runtime/checks/memory/parts.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard::memory {
namespace {

constexpr std::uintptr_t never_allocated = 1;

Refusal refusal_of_freed(const Call& call, const Resource& freed) {
  const bool frees = frees_allocation(call.entry);
  return {{frees ? Check::double_destroy : Check::use_after_destroy,
           fmt::format("{} on {} that {} {} earlier", call.entry.name, freed.name(), fate_of(freed),
                       time_since(freed.death->site)),
           "the driver returned an error",
           {{freed.ending(), freed.death->site}, {"allocated", freed.created}}},
          frees ? "freed again" : "used",
          CUDA_ERROR_INVALID_VALUE};
}

std::optional<Refusal> find_freed_argument(const Call& call, bool (*counts)(const Resource&)) {
  if (least_size(call) == 0) return std::nullopt;
  std::optional<Refusal> refusal;
  const Locked<Memory> memory;
  call.for_each_address([&](std::uintptr_t address) {
    const ResourcePtr& allocation = memory->allocation_at(address);
    if (allocation == nullptr || allocation->is_live() || !counts(*allocation)) return;
    if (!frees_allocation(call.entry) || address == allocation->range.begin) {
      refusal = refusal_of_freed(call, *allocation);
    }
  });
  return refusal;
}

bool frees_or_transfers(const EntryPoint& entry) {
  return frees_allocation(entry) || with_effect<Effect::transfer, Effect::blocking_transfer>(entry);
}

std::optional<CUresult> refuse_held_memory(Call& call) {
  std::optional<Refusal> refusal =
      find_freed_argument(call, [](const Resource& freed) { return freed.is_kept_back.load(); });
  return refuse_if(call, refusal);
}

// Memory that was pinned or registered may be the host's own again, and valid in a copy.
void explain_failure(Call& call, CUresult result) {
  if (result != CUDA_ERROR_INVALID_VALUE || !frees_or_transfers(call.entry)) return;
  const auto counts_for_free = [](const Resource& freed) {
    return freed.type != Resource::Type::registered;
  };
  const auto counts_for_copy = [](const Resource& freed) { return !freed.is_host_memory(); };
  std::optional<Refusal> failure =
      find_freed_argument(call, frees_allocation(call.entry) ? +counts_for_free : +counts_for_copy);
  if (failure) report_at(failure->label, std::move(failure->finding));
}

// The driver is asked about an address that is never valid, so that the answer is its own.
CUresult answer_as_freed(Call& call) {
  const Role role = call.entry.parameters.has(Role::address) ? Role::address : Role::host_address;
  auto& address = call.argument<std::uintptr_t>(call.index_of(role));
  const std::uintptr_t asked = address;
  {
    const Locked<Memory> memory;
    const ResourcePtr& allocation = memory->allocation_at(asked);
    if (allocation != nullptr && allocation->is_kept_back) address = never_allocated;
  }
  const CUresult result = call.proceed();
  address = asked;
  return result;
}

// For an address that it does not know, the driver gives that address as the host's pointer.
void restore_host_pointer(Call&, unsigned count, CUpointer_attribute* attributes, void** values,
                          CUdeviceptr address) {
  for (unsigned index = 0; index < count; ++index) {
    if (attributes[index] != CU_POINTER_ATTRIBUTE_HOST_POINTER) continue;
    auto& pointer = *static_cast<std::uintptr_t*>(values[index]);
    if (pointer == never_allocated) pointer = address;
  }
}

}  // namespace

void validate_freed_memory(const Steps& all_steps) {
  const Steps steps = all_steps.when(slow_path::holding_memory);
  steps.before<refuse_held_memory>(frees_or_transfers);
  steps.after<restore_host_pointer, cuPointerGetAttributes>();
  steps.around<answer_as_freed, cuPointerGetAttribute, cuPointerGetAttributes,
               cuMemGetAddressRange_v2, cuMemHostGetDevicePointer_v2, cuMemHostGetFlags>();
  call_failed.subscribe(explain_failure);
}

}  // namespace cuguard::memory
