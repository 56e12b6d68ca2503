#include "runtime/state/order/device_model.hpp"

#include "runtime/base/os/pages.hpp"

namespace cuguard {

const Clock& DeviceModel::clock_of(CUevent event) const {
  const auto found = events.find(event);
  return found != events.end() ? found->second : nothing_;
}

void DeviceModel::wait_for(Timeline& timeline, CUevent event) {
  timelines.follow(timeline, clock_of(event));
  if (foreign_events.contains(event)) timelines.add_blind_wait(timeline);
}

void DeviceModel::add(const Allocation& allocation) {
  // Real managed memory may have been freed unseen.
  if (Allocation* stale = find(allocation.begin)) remove(*stale);
  Allocation& added = allocations_[allocation.begin] = allocation;
  added.serial = ++last_serial_;
  emulated_allocations_ += added.emulated() ? 1 : 0;
  added.published = process_state<AddressRanges>().add(added.begin, added.end());
  update_pages_of(added);
}

Allocation* DeviceModel::find(std::uintptr_t address) {
  auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = (--after)->second;
  return address < allocation.end() ? &allocation : nullptr;
}

void DeviceModel::remove(Allocation& allocation) {
  emulated_allocations_ -= allocation.emulated() ? 1 : 0;
  if (allocation.published != nullptr) process_state<AddressRanges>().remove(allocation.published);
  if (allocation.emulated()) os::unmap_pages(allocation.begin, allocation.mapped_size);
  allocations_.erase(std::uintptr_t{allocation.begin});
}

void DeviceModel::remove_context(CUcontext context) {
  timelines.context_ended(context);
  for (auto next = allocations_.begin(); next != allocations_.end();) {
    Allocation& allocation = (next++)->second;
    if (allocation.context == context) remove(allocation);
  }
}

void DeviceModel::attach(Allocation& allocation, Timeline& timeline, CUmemAttach_flags scope) {
  timelines.add_implicit_waits(timeline);
  allocation.coming_attachments.emplace_back(timelines.end_of(timeline),
                                             Attachment{scope, timeline.id});
  timeline.has_attached_memory = true;
  settle_attachment(allocation);
  update_pages_of(allocation);
}

void DeviceModel::settle_attachment(Allocation& allocation) {
  auto& coming = allocation.coming_attachments;
  auto next = coming.begin();
  for (; next != coming.end() && timelines.is_proven(next->first); ++next) {
    allocation.attachment = next->second;
  }
  coming.erase(coming.begin(), next);
  // A timeline goes when its stream is destroyed and its work is done.
  if (allocation.attachment.scope == CU_MEM_ATTACH_SINGLE &&
      timelines.timeline_of(allocation.attachment.stream) == nullptr) {
    allocation.attachment = {allocation.initial_scope};
  }
}

Timeline* DeviceModel::holder_under(const Attachment& attachment, Timeline* any_active) {
  if (attachment.scope == CU_MEM_ATTACH_HOST) return nullptr;
  if (attachment.scope == CU_MEM_ATTACH_GLOBAL) return any_active;
  Timeline* timeline = timelines.timeline_of(attachment.stream);
  return timeline != nullptr && timelines.is_active(*timeline) ? timeline : nullptr;
}

// Until an attachment has taken effect, either it or the one before may be in force.
Timeline* DeviceModel::holder_of(const Allocation& allocation, Timeline* any_active) {
  Timeline* holder = holder_under(allocation.attachment, any_active);
  for (const auto& [after, attachment] : allocation.coming_attachments) {
    if (holder == nullptr) holder = holder_under(attachment, any_active);
  }
  return holder;
}

Timeline* DeviceModel::holder_of(Allocation& allocation) {
  settle_attachment(allocation);
  return holder_of(allocation, timelines.latest_active());
}

bool DeviceModel::must_close(Allocation& allocation, Timeline* any_active) {
  settle_attachment(allocation);
  return holds_on_everything_ + allocation.holds == 0 &&
         holder_of(allocation, any_active) != nullptr;
}

[[gnu::noinline]] void DeviceModel::update_every_page() {
  Timeline* any_active = timelines.any_active();

  // Neighbours that change alike share one system call.
  std::uintptr_t run_begin = 0;
  std::uintptr_t run_end = 0;
  bool run_closes = false;
  const auto flush = [&] {
    if (run_end != run_begin) os::protect_pages(run_begin, run_end - run_begin, run_closes);
  };
  for (auto& [begin, allocation] : allocations_) {
    if (!allocation.emulated()) continue;
    const bool closed = must_close(allocation, any_active);
    if (closed == std::exchange(allocation.closed, closed)) continue;
    if (begin != run_end || closed != run_closes) {
      flush();
      run_begin = begin;
      run_closes = closed;
    }
    run_end = allocation.end();
  }
  flush();
}

void DeviceModel::update_pages_of(Allocation& allocation) {
  if (!allocation.emulated()) return;
  const bool closed = must_close(allocation, timelines.any_active());
  if (closed == std::exchange(allocation.closed, closed)) return;
  os::protect_pages(allocation.begin, allocation.mapped_size, closed);
}

void DeviceModel::hold_everything_open(int step) {
  holds_on_everything_ += step;
  timelines.note_change();
}

}  // namespace cuguard
