#include "runtime/state/registry/shard.hpp"

#include <utility>

namespace cuguard {
namespace {

Placeholder placeholder_of(Record& record) {
  return {record.kind, record.handle, record.as<PlaceholderState>()};
}

}  // namespace

void Shard::Queue::append(Record& record) {
  record.previous_sibling = newest;
  (newest != nullptr ? newest->next_sibling : oldest) = &record;
  newest = &record;
  ++size;
}

void Shard::Queue::remove(Record& record) {
  Record* previous = std::exchange(record.previous_sibling, nullptr);
  Record* next = std::exchange(record.next_sibling, nullptr);
  (previous != nullptr ? previous->next_sibling : oldest) = next;
  (next != nullptr ? next->previous_sibling : newest) = previous;
  --size;
}

Record*& Shard::bucket_of(const void* handle) const {
  return buckets_[hash_address(handle) >> bucket_shift_];
}

Record* Shard::find(Kind kind, const void* handle) const {
  Record* record = bucket_of(handle);
  while (record != nullptr && (record->handle != handle || record->kind != kind)) {
    record = record->next_in_bucket;
  }
  return record;
}

[[gnu::noinline]] void Shard::add_storage() {
  if (storage_.size() == buckets_.size()) {
    buckets_.assign(buckets_.size() * 2, nullptr);
    --bucket_shift_;
    for_each([&](Record& record) {
      record.next_in_bucket = std::exchange(bucket_of(record.handle), &record);
    });
  }
  unused_ = &storage_.emplace_back();
}

// The first handles of a kind are numbered in order. Later numbers are drawn in blocks, so that
// threads seldom write to the shared count.
std::uint32_t Shard::next_number(Kind kind) {
  constexpr std::uint32_t in_order = 1000;
  constexpr std::uint32_t block_size = 256;
  NumberBlock& block = number_blocks_[static_cast<std::size_t>(kind)];
  if (block.last == block.end) [[unlikely]] {
    const std::uint32_t count = block.last < in_order ? 1 : block_size;
    block.last = numbers_[static_cast<std::size_t>(kind)].fetch_add(count);
    block.end = block.last + count;
  }
  return ++block.last;
}

Record& Shard::add(Kind kind, void* handle) {
  if (unused_ == nullptr) add_storage();
  Record& record = *std::exchange(unused_, unused_->next_in_bucket);
  record.handle = handle;
  record.generation = last_generation_ += limit;
  record.number = next_number(kind);
  record.kind = kind;
  record.life = Life::live;
  record.next_in_bucket = std::exchange(bucket_of(handle), &record);
  return record;
}

void Shard::count_as_dead(const Record& record, int step) {
  if (is_refused_when_dead(record.kind))
    filters_[filter_of(record.kind)].change(record.handle, step);
}

void Shard::bury(Record& record, bool quarantined) {
  Dead& dead = dead_[static_cast<std::size_t>(record.kind)];
  if (record.watcher != nullptr) [[unlikely]]
    std::exchange(record.watcher, nullptr)->on_death(record);
  record.life = Life::dead;
  record.state = std::monostate{};
  record.user_objects = nullptr;
  record.quarantined = quarantined;
  count_as_dead(record, 1);
  if (!quarantined) return dead.graveyard.append(record);

  dead.quarantine.append(record);
  if (dead.quarantine.size <= quarantine_size) return;
  Record& oldest = *dead.quarantine.oldest;
  if (oldest.has_placeholder()) {
    expired.push_back(placeholder_of(oldest));
    return release(oldest);
  }
  dead.quarantine.remove(oldest);
  oldest.quarantined = false;
  dead.graveyard.append(oldest);
}

void Shard::release(Record& record) {
  Record** link = &bucket_of(record.handle);
  while (*link != &record) link = &(*link)->next_in_bucket;
  *link = record.next_in_bucket;
  if (record.life == Life::dead) {
    Dead& dead = dead_[static_cast<std::size_t>(record.kind)];
    (record.quarantined ? dead.quarantine : dead.graveyard).remove(record);
    count_as_dead(record, -1);
  }
  record.state = std::monostate{};
  record.user_objects = nullptr;
  record.watcher = nullptr;
  record.quarantined = false;
  record.generation = 0;
  record.next_in_bucket = std::exchange(unused_, &record);
}

void Shard::trim_graveyard(Kind kind) {
  const Queue& graveyard = dead_[static_cast<std::size_t>(kind)].graveyard;
  while (graveyard.size > graveyard_size) [[unlikely]]
    release(*graveyard.oldest);
}

void Shard::expire_placeholders_in(CUcontext context) {
  const Queue& events = dead_[static_cast<std::size_t>(Kind::event)].quarantine;
  for (Record* record = events.oldest; record != nullptr; record = record->next_sibling) {
    if (!record->has_placeholder() || record->as<PlaceholderState>().context != context) continue;
    expired.push_back(placeholder_of(*record));
    record->state = std::monostate{};
  }
}

}  // namespace cuguard
