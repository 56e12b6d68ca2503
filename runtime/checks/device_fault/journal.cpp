#include "runtime/checks/device_fault/journal.hpp"

#include "runtime/base/process_state.hpp"

namespace cuguard::device_fault {
namespace {

// A journal outlives its thread, whose launches may yet fault.
struct Journals {
  std::array<std::atomic<Journal*>, 64> slots{};
  std::atomic<std::size_t> threads{0};
};

}  // namespace

Journal* Journal::for_new_thread() try {
  if (slow_path::is_on(slow_path::tracking_stopped)) return nullptr;
  const os::KeepLastError keep;
  Journals& journals = process_state<Journals>();
  std::atomic<Journal*>& slot = journals.slots[journals.threads++ % journals.slots.size()];
  Journal* taken = slot;
  if (taken == nullptr) {
    const HiddenFromRaceDetector hidden;
    auto fresh = std::make_unique<Journal>();
    if (slot.compare_exchange_strong(taken, fresh.get())) return fresh.release();
  }
  taken->is_shared_ = true;
  return taken;
} catch (const std::bad_alloc&) {
  return nullptr;
}

std::vector<const Journal*> Journal::all() {
  std::vector<const Journal*> all;
  for (const Journal* journal : process_state<Journals>().slots) {
    if (journal != nullptr) all.push_back(journal);
  }
  return all;
}

std::vector<Entry> Journal::entries() const {
  const std::uint64_t end = length_;
  std::vector<Entry> all;
  for (std::uint64_t at = end > capacity ? end - capacity : 0; at < end; ++at)
    all.push_back(read(at));
  return all;
}

}  // namespace cuguard::device_fault
