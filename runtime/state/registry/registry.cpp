#include "runtime/state/registry/registry.hpp"

#include <algorithm>
#include <utility>

namespace cuguard {
namespace {

bool forms_graphs(Kind kind) { return kind == Kind::graph || kind == Kind::node; }

// What these own may lie in any shard. They change seldom, so they simply take every lock.
bool owns_across_shards(Kind kind) {
  return kind == Kind::library || kind == Kind::module || kind == Kind::array ||
         kind == Kind::mipmapped_array;
}

const char* with_owner(const Record& owned, const Record& root) {
  if (root.kind == Kind::library) return "with its library";
  if (root.kind == Kind::module) return "with its module";
  return owned.kind == Kind::node ? "with its graph" : "with its parent";
}

void start_state(Record& record, Kind kind) {
  if (kind == Kind::stream) record.state.emplace<StreamState>();
  if (kind == Kind::event) record.state.emplace<EventState>();
  if (kind == Kind::graph || kind == Kind::executable) record.state.emplace<GraphState>();
  if (kind == Kind::user_object) record.state.emplace<UserObjectState>();
  if (kind == Kind::physical) record.state.emplace<PhysicalState>();
}

}  // namespace

Registry::Registry(Kind kind, const void* handle, const void* other, Shards& shards)
    : shards_(shards) {
  Shard* shard = shards.at(handle);
  if (shard != nullptr && !owns_across_shards(kind) &&
      (other == nullptr || shards.at(other) == shard)) [[likely]] {
    shard->lock.lock();
    if (!forms_graphs(kind) || shard->crossings == 0) [[likely]] {
      only_ = shard;
      return;
    }
    shard->lock.unlock();
  }
  shards.lock_all();
}

Registry::~Registry() { only_ != nullptr ? only_->lock.unlock() : shards_.unlock_all(); }

Shard* Registry::shard_at(const void* handle) const {
  return only_ != nullptr ? only_ : shards_.at(handle);
}

Shard& Registry::shard_of(const Record& record) const {
  return only_ != nullptr ? *only_ : *shards_.all()[Shard::index_of(record)];
}

Record* Registry::find(Kind kind, const void* handle) const {
  const Shard* shard = shard_at(handle);
  return shard != nullptr ? shard->find(kind, handle) : nullptr;
}

Record* Registry::find_live(Kind kind, const void* handle) const {
  Record* record = find(kind, handle);
  return record != nullptr && record->life == Life::live ? record : nullptr;
}

std::vector<Ref> Registry::handles_of(CUcontext context) const {
  std::vector<Ref> handles;
  for_each([&](Record& record) {
    if (record.context == context && record.life != Life::dead) handles.push_back(record.ref());
  });
  std::ranges::sort(handles, {}, &Ref::generation);
  return handles;
}

Record& Registry::add(Kind kind, void* handle, const CallSite& created, CUcontext context) {
  Shard& shard = only_ != nullptr ? *only_ : shards_.claim(handle);
  if (Record* older = shard.find(kind, handle)) {
    // The reissued address proves that a retirement in progress has taken effect.
    if (older->life == Life::retiring) finish_retirement(older->ref());
    older->life == Life::dead ? shard.release(*older) : forget(*older);
  }
  Record& record = shard.add(kind, handle);
  record.created = created;
  record.context = context;
  start_state(record, kind);
  return record;
}

Record& Registry::sight(Kind kind, void* handle, Record& owner, const CallSite& seen) {
  Record* known = find_live(kind, handle);
  if (known != nullptr && known->owner == &owner) return *known;
  const Ref owner_ref = owner.ref();  // it may go with an older record at this address
  Record& record = add(kind, handle, seen);
  if (kind == Kind::graph) record.as<GraphState>().refs_known = false;
  if (owner_ref.alive() != nullptr) attach(record, owner);
  return record;
}

// A link between two shards is made and broken only with every lock held.
void Registry::count_crossing(const Record& record, int step) {
  if (only_ != nullptr || !forms_graphs(record.kind)) return;
  Shard& below = shard_of(record);
  Shard& above = shard_of(*record.owner);
  if (&below == &above) return;
  below.crossings += step;
  above.crossings += step;
}

void Registry::attach(Record& record, Record& owner) {
  record.owner = &owner;
  record.next_sibling = std::exchange(owner.first_owned, &record);
  if (record.next_sibling != nullptr) record.next_sibling->previous_sibling = &record;
  count_crossing(record, 1);
}

void Registry::detach(Record& record) {
  if (record.owner == nullptr) return;
  count_crossing(record, -1);
  (record.previous_sibling != nullptr ? record.previous_sibling->next_sibling
                                      : record.owner->first_owned) = record.next_sibling;
  if (record.next_sibling != nullptr) {
    record.next_sibling->previous_sibling = record.previous_sibling;
  }
  record.owner = record.next_sibling = record.previous_sibling = nullptr;
}

void Registry::change_owner(Record& record, Record& owner) {
  detach(record);
  attach(record, owner);
}

Ref Registry::begin_retirement(Record& record, const Death& death) {
  for_each_in_tree(record, [&](Record& each) {
    each.life = Life::retiring;
    each.death = death;
    if (&each != &record && death.circumstance == nullptr) {
      each.death.circumstance = with_owner(each, record);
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

void Registry::bury(Record& record, bool is_root) {
  shard_of(record).bury(record,
                        has_quarantine(record.kind) && (is_root || record.kind != Kind::graph));
}

[[gnu::noinline]] void Registry::bury_tree(Record& root) {
  // Room is made only once, so that one large retirement is remembered whole.
  for_each_shard([&](Shard& shard) {
    if (forms_graphs(root.kind)) {
      shard.trim_graveyard(Kind::graph);
      shard.trim_graveyard(Kind::node);
      return;
    }
    for (const Kind kind : {root.kind, Kind::module, Kind::function, Kind::array}) {
      shard.trim_graveyard(kind);
    }
  });
  dismantle(root, [&](Record& record, const Record* owner) { bury(record, owner == nullptr); });
}

void Registry::finish_retirement(Ref ref) {
  Record* root = ref.get();
  if (root == nullptr || root->life != Life::retiring) return;
  root->first_owned != nullptr ? bury_tree(*root) : retire(*root, root->death);
}

void Registry::retire(Record& record, const Death& death) {
  if (record.first_owned != nullptr) {
    begin_retirement(record, death);
    return bury_tree(record);
  }
  record.death = death;
  const bool is_root = record.owner == nullptr;
  detach(record);
  shard_of(record).trim_graveyard(record.kind);
  bury(record, is_root);
}

[[gnu::noinline]] void Registry::forget(Record& record) {
  dismantle(record, [&](Record& each, const Record*) { shard_of(each).release(each); });
}

Record* Registry::find_quarantined(Kind kind, const void* freed) {
  Record* record = find(kind, freed);
  if (record == nullptr) return nullptr;
  finish_retirement(record->ref());
  return record->quarantined ? record : nullptr;
}

}  // namespace cuguard
