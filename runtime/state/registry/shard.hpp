// One part of the registry: the records of some addresses, and the memory of their deaths. All that
// is not said otherwise needs `lock`.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "runtime/base/locked.hpp"
#include "runtime/state/registry/dead_filter.hpp"
#include "runtime/state/registry/record.hpp"

namespace cuguard {

// A placeholder that has outlived its record, and is to be destroyed.
struct Placeholder {
  Kind kind = Kind::stream;
  void* handle = nullptr;
  PlaceholderState state;
};

// The last number given to a handle of each kind, in any shard.
using HandleNumbers = std::array<std::atomic<std::uint32_t>, kind_count>;

class Shard {
 public:
  static constexpr std::size_t limit = 64;
  // Destroyed streams, events and root graphs of each kind whose addresses are kept back.
  static constexpr std::size_t quarantine_size = 256;
  // Other dead handles of each kind that are remembered, beyond those of the latest retirement.
  static constexpr std::size_t graveyard_size = 16384;

  Shard(std::size_t index, HandleNumbers& numbers) : last_generation_(index), numbers_(numbers) {}
  static std::size_t index_of(const Record& record) { return record.generation % limit; }

  Mutex lock;
  // Links between a graph or node here and one in another shard.
  std::size_t crossings = 0;

  // Needs no lock. Only for the kinds that are refused when dead.
  bool may_be_dead(Kind kind, const void* handle) const {
    return filters_[filter_of(kind)].may_hold(handle);
  }
  Record* find(Kind kind, const void* handle) const;

  // These take and give records that have no owner and own nothing.
  Record& add(Kind kind, void* handle);
  void bury(Record& record, bool quarantined);
  void release(Record& record);
  void trim_graveyard(Kind kind);

  // Placeholders that have left the quarantine, for whoever comes next to destroy.
  std::vector<Placeholder> expired;
  void expire_placeholders_in(CUcontext context);
  // Expired placeholder events that were taken for destruction, and those destroyed so far. They
  // differ while a destroy is in progress. The second needs no lock.
  std::uint64_t events_taken = 0;
  std::atomic<std::uint64_t> events_destroyed{0};

  template <class Visit>
  void for_each(Visit visit) {
    for (Record& record : storage_) {
      if (record.generation != 0) visit(record);
    }
  }

 private:
  // Of dead records, through their sibling links.
  struct Queue {
    Record* oldest = nullptr;
    Record* newest = nullptr;
    std::size_t size = 0;

    void append(Record& record);
    void remove(Record& record);
  };

  struct Dead {
    Queue quarantine;
    Queue graveyard;
  };

  struct NumberBlock {
    std::uint32_t last = 0;
    std::uint32_t end = 0;
  };

  // Libraries, pools and arrays seldom die in numbers, so they share a filter.
  static constexpr std::size_t filter_count = static_cast<std::size_t>(Kind::library) + 1;
  static constexpr std::size_t filter_of(Kind kind) {
    return static_cast<std::size_t>(kind < Kind::library ? kind : Kind::library);
  }

  void count_as_dead(const Record& record, int step);
  Record*& bucket_of(const void* handle) const;
  void add_storage();
  std::uint32_t next_number(Kind kind);

  Record* unused_ = nullptr;
  unsigned bucket_shift_ = 64 - 12;
  mutable std::vector<Record*> buckets_ = std::vector<Record*>(1 << 12);
  std::uint64_t last_generation_;
  std::array<NumberBlock, kind_count> number_blocks_{};
  HandleNumbers& numbers_;
  std::deque<Record> storage_;
  std::array<Dead, kind_count> dead_;
  std::array<DeadFilter, filter_count> filters_;
};

}  // namespace cuguard
