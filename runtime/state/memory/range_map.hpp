// Values for ranges of addresses that do not overlap.
#pragma once

#include <absl/container/btree_map.h>

#include "runtime/base/os/modules.hpp"

namespace cuguard {

template <class Value>
class RangeMap {
 public:
  struct Entry {
    std::uintptr_t begin;
    Value value;
  };

  std::size_t size() const { return by_end_.size(); }

  // Null if no range holds the address. Valid until the map changes.
  Entry* find(std::uintptr_t address) {
    const auto found = by_end_.upper_bound(address);
    return found != by_end_.end() && found->second.begin <= address ? &found->second : nullptr;
  }

  // Takes the place of every range that it overlaps.
  void assign(os::AddressRange range, Value value) {
    if (const auto same = by_end_.find(range.end);
        same != by_end_.end() && same->second.begin == range.begin) {
      same->second.value = std::move(value);
      return;
    }
    const auto next = erase_if(range, [](auto&&...) { return true; });
    by_end_.emplace_hint(next, range.end, Entry{range.begin, std::move(value)});
  }

  // Gives `erases(range, value)` each range that overlaps `range`, in order.
  auto erase_if(os::AddressRange range, auto erases) {
    auto at = by_end_.upper_bound(range.begin);
    while (at != by_end_.end() && at->second.begin < range.end) {
      const bool goes = erases(os::AddressRange{at->second.begin, at->first}, at->second.value);
      at = goes ? by_end_.erase(at) : std::next(at);
    }
    return at;
  }

  void for_each(os::AddressRange range, auto visit) {
    erase_if(range, [&](os::AddressRange, Value& value) { return visit(value), false; });
  }

 private:
  absl::btree_map<std::uintptr_t, Entry> by_end_;
};

inline constexpr os::AddressRange all_addresses{0, UINTPTR_MAX};

}  // namespace cuguard
