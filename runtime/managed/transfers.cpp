#include "runtime/managed/transfers.hpp"

#include <absl/cleanup/cleanup.h>
#include <absl/container/inlined_vector.h>

#include "runtime/attention.hpp"
#include "runtime/driver.hpp"
#include "runtime/managed/faults.hpp"
#include "runtime/managed/staged_copy.hpp"
#include "runtime/managed/streams.hpp"
#include "runtime/managed/with_timeline.hpp"
#include "runtime/managed/work.hpp"

namespace cuguard::managed {
namespace {

// Zero for pageable memory. Emulated memory is CU_MEMORYTYPE_HOST, as all page-locked memory is.
std::optional<unsigned> memory_type(std::uintptr_t address) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  const CUresult result = DRIVER(cuPointerGetAttributes)(1U, &attribute, &answer, address);
  return result == CUDA_SUCCESS ? std::optional(type) : std::nullopt;
}

bool involves_host_memory(const Call& call, std::span<const std::uintptr_t> addresses) {
  if (call.entry.parameters.has(Role::host_address)) return true;
  return std::ranges::any_of(addresses, [](std::uintptr_t address) {
    // Pitches and offsets come by here too, and read as pageable memory.
    constexpr std::uintptr_t above_any_pitch = std::uintptr_t{1} << 22;
    return address > above_any_pitch &&
           memory_type(address).value_or(CU_MEMORYTYPE_DEVICE) != CU_MEMORYTYPE_DEVICE;
  });
}

bool is_between_pinned_buffers(const Call& call, std::span<const std::uintptr_t> addresses) {
  return call.entry.effect == Effect::transfer && addresses.size() == 2 &&
         memory_type(addresses[0]) == CU_MEMORYTYPE_HOST &&
         memory_type(addresses[1]) == CU_MEMORYTYPE_HOST;
}

}  // namespace

CUresult transfer(Call& call, absl::FunctionRef<CUresult()> proceed) {
  absl::InlinedVector<std::uintptr_t, 2> addresses;
  call.for_each_address([&](std::uintptr_t address) { addresses.push_back(address); });
  bool is_managed = false;
  bool is_emulated = false;
  // The driver takes emulated memory for host memory, and may copy it with the processor.
  const auto hold_open = [&](int step) {
    const ChangingModel model;
    for (const std::uintptr_t address : addresses) {
      Allocation* allocation = model->find(address);
      if (allocation == nullptr) continue;
      is_managed = true;
      is_emulated |= allocation->emulated();
      allocation->holds = std::max(0, allocation->holds + step);
      model->update_pages_of(*allocation);
    }
  };
  hold_open(1);
  const absl::Cleanup close_again = [&] {
    if (is_managed) hold_open(-1);
  };

  CUstream stream = call.stream();
  const bool is_blocking = call.entry.effect == Effect::blocking_transfer;
  const Clock proof = is_blocking ? proof_for(stream) : Clock{};
  std::optional<Submission> submission;
  if (is_managed) submission.emplace();
  const bool is_staged =
      is_emulated && is_between_pinned_buffers(call, addresses) && !is_captured(stream);
  const CUresult result = is_staged ? copy_through_device(call, proceed) : proceed();
  if (result != CUDA_SUCCESS) return result;
  if (is_blocking && (is_managed || involves_host_memory(call, addresses))) {
    if (is_emulated) {
      const driver::RelaxedCaptureMode relaxed;
      const bool harms_no_capture = relaxed.entered() || !attention::on(attention::capturing);
      if (harms_no_capture) DRIVER(cuStreamSynchronize)(stream);
    }
    accept(proof);
  } else if (is_managed) {
    add_device_work(call, stream);
  } else {
    add_operation(call);
  }
  return result;
}

}  // namespace cuguard::managed
