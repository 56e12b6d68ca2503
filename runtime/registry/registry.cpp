#include "runtime/registry/registry.hpp"

#include <utility>

#include "runtime/registry/dead_filter.hpp"

namespace cuguard {
namespace {

void detach(Record& record) {
  if (record.owner == nullptr) return;
  (record.previous_sibling != nullptr ? record.previous_sibling->next_sibling
                                      : record.owner->first_owned) = record.next_sibling;
  if (record.next_sibling != nullptr) {
    record.next_sibling->previous_sibling = record.previous_sibling;
  }
  record.owner = record.next_sibling = record.previous_sibling = nullptr;
}

void start_state(Record& record) {
  switch (record.kind) {
    case Kind::stream:
      record.state.emplace<StreamState>();
      break;
    case Kind::event:
      record.state.emplace<EventState>();
      break;
    case Kind::graph:
    case Kind::executable:
      record.state.emplace<GraphState>();
      break;
    case Kind::user_object:
      record.state.emplace<UserObjectState>();
      break;
    case Kind::context:
      record.state.emplace<ContextState>();
      break;
    case Kind::node:
      break;
  }
}

}  // namespace

std::size_t Registry::bucket_of(const void* handle) const {
  return (hash_address(handle) >> 24) & (buckets_.size() - 1);
}

void Registry::grow_index() {
  buckets_.assign(buckets_.size() * 2, nullptr);
  for_each([&](Record& record) {
    record.next_in_bucket = std::exchange(buckets_[bucket_of(record.handle)], &record);
  });
}

Record* Registry::find(Kind kind, const void* handle) const {
  Record* record = buckets_[bucket_of(handle)];
  while (record != nullptr && (record->handle != handle || record->kind != kind)) {
    record = record->next_in_bucket;
  }
  return record;
}

Record* Registry::find_live(Kind kind, const void* handle) const {
  Record* record = find(kind, handle);
  return record != nullptr && record->life == Life::live ? record : nullptr;
}

Record& Registry::add(Kind kind, void* handle, Record* owner, const Moment& created) {
  if (Record* older = find(kind, handle)) {
    const Ref owner_ref = owner != nullptr ? owner->ref() : Ref{};
    // The reissued address proves that a retirement in progress has taken effect.
    finish_retirement(older->ref());
    forget(*older);
    owner = owner_ref.alive();
  }
  if (unused_ == nullptr) {
    if (storage_.size() == buckets_.size()) grow_index();
    unused_ = &storage_.emplace_back();
  }
  Record& record = *std::exchange(unused_, unused_->next_in_bucket);
  record.handle = handle;
  record.generation = ++last_generation_;
  record.number = ++last_number_[static_cast<std::size_t>(kind)];
  record.kind = kind;
  record.life = Life::live;
  record.created = created;
  record.next_in_bucket = std::exchange(buckets_[bucket_of(handle)], &record);
  start_state(record);
  if (owner != nullptr) change_owner(record, *owner);
  return record;
}

Record& Registry::sight(Kind kind, void* handle, Record& owner, const Moment& seen) {
  Record* known = find_live(kind, handle);
  if (known != nullptr && known->owner == &owner) return *known;
  Record& record = add(kind, handle, &owner, seen);
  if (kind == Kind::graph) record.as<GraphState>().holdings_known = false;
  return record;
}

void Registry::change_owner(Record& record, Record& owner) {
  detach(record);
  record.owner = &owner;
  record.next_sibling = std::exchange(owner.first_owned, &record);
  if (record.next_sibling != nullptr) record.next_sibling->previous_sibling = &record;
}

Ref Registry::begin_retirement(Record& record, const Death& death) {
  for_each_in_tree(record, [&](Record& each) {
    each.life = Life::retiring;
    each.death = death;
    if (&each != &record && death.circumstance == nullptr) {
      each.death.circumstance = each.kind == Kind::node ? "with its graph" : "with its parent";
    }
  });
  return record.ref();
}

void Registry::cancel_retirement(Ref ref) {
  if (Record* record = ref.alive()) {
    for_each_in_tree(*record, [](Record& each) { each.life = Life::live; });
  }
}

// Takes the tree apart, leaves first, and hands over each record once it stands alone.
template <class Visit>
void Registry::dismantle(Record& root, Visit visit) {
  for (Record* at = &root; at != nullptr;) {
    while (at->first_owned != nullptr) at = at->first_owned;
    Record* owner = at->owner;
    const bool is_last = at == &root;
    detach(*at);
    visit(*at, owner);
    at = is_last ? nullptr : owner;
  }
}

void Registry::finish_retirement(Ref ref) {
  Record* root = ref.get();
  if (root == nullptr || root->life != Life::retiring) return;
  std::array<bool, kind_count> trimmed{};
  dismantle(*root, [&](Record& record, const Record* owner) {
    // Room is made only once, so that one large retirement is remembered whole.
    if (!std::exchange(trimmed[static_cast<std::size_t>(record.kind)], true))
      trim_graveyard(record.kind);
    bury(record, owner == nullptr);
  });
}

void Registry::retire(Record& record, const Death& death) {
  if (record.first_owned != nullptr) return finish_retirement(begin_retirement(record, death));
  record.death = death;
  const bool is_root = record.owner == nullptr;
  detach(record);
  trim_graveyard(record.kind);
  bury(record, is_root);
}

void Registry::trim_graveyard(Kind kind) {
  Dead& dead = dead_[static_cast<std::size_t>(kind)];
  for (; dead.graves > graveyard_size; --dead.graves, dead.graveyard.pop_front()) {
    if (Record* oldest = dead.graveyard.front().get()) release(*oldest);
  }
}

void Registry::bury(Record& record, bool is_root) {
  record.life = Life::dead;
  record.state.emplace<std::monostate>();
  dead_filter.change(record.kind, record.handle, 1);
  Dead& dead = dead_[static_cast<std::size_t>(record.kind)];
  record.quarantined = record.kind == Kind::stream || record.kind == Kind::event ||
                       (record.kind == Kind::graph && is_root);
  if (!record.quarantined) return dead.add_grave(record);

  Record* oldest = std::exchange(dead.quarantine[dead.next_place], record.ref()).get();
  dead.next_place = (dead.next_place + 1) % quarantine_size;
  if (oldest == nullptr) return;
  if (oldest->has_shell) {
    expired_.push_back({oldest->kind, oldest->handle, oldest->shell_is_block});
    return release(*oldest);
  }
  oldest->quarantined = false;
  dead.add_grave(*oldest);
}

void Registry::forget(Record& record) {
  dismantle(record, [&](Record& each, const Record*) { release(each); });
}

void Registry::release(Record& record) {
  Record** link = &buckets_[bucket_of(record.handle)];
  while (*link != &record) link = &(*link)->next_in_bucket;
  *link = record.next_in_bucket;
  if (record.life == Life::dead) dead_filter.change(record.kind, record.handle, -1);
  record.generation = 0;
  record.quarantined = record.has_shell = false;
  if (record.life != Life::dead) record.state.emplace<std::monostate>();
  record.next_in_bucket = std::exchange(unused_, &record);
}

void Registry::keep_shell(Record& record, Ref context) {
  record.has_shell = true;
  record.shell_is_block = false;
  record.state = context;
}

bool Registry::is_quarantined(Kind kind, const void* freed) {
  Record* record = find(kind, freed);
  if (record != nullptr) finish_retirement(record->ref());
  return record != nullptr && record->quarantined;
}

bool Registry::set_aside(Kind kind, const void* newcomer, Ref context) {
  if (!is_quarantined(kind, newcomer)) return false;
  keep_shell(*find(kind, newcomer), context);
  return true;
}

bool Registry::keep_block(Kind kind, const void* block) {
  if (!set_aside(kind, block, {})) return false;
  find(kind, block)->shell_is_block = true;
  return true;
}

Shell Registry::take_expired_shell(bool may_be_graph) {
  if (expired_.empty() || (!may_be_graph && expired_.back().kind == Kind::graph)) return {};
  const Shell shell = expired_.back();
  expired_.pop_back();
  return shell;
}

std::vector<Shell> Registry::take_shells_in(const Record& context) {
  std::vector<Shell> shells = std::exchange(expired_, {});
  for (const Dead& dead : dead_) {
    for (const Ref& ref : dead.quarantine) {
      Record* record = ref.get();
      if (record == nullptr || !record->has_shell || record->as<Ref>().get() != &context) continue;
      record->has_shell = false;
      shells.push_back({record->kind, record->handle});
    }
  }
  return shells;
}

}  // namespace cuguard
