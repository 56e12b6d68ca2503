// The handles of this process, scoped as the driver owns them, and locked for as long as a Registry
// object lives. That is never across a driver call, a report or the host's code.
//
// The driver reuses a freed address at once, so an address only finds a record, and the newest
// claim to an address wins. Whatever was begun on an older record goes on through its Ref, which
// no longer resolves.
#pragma once

#include "runtime/state/registry/shards.hpp"

namespace cuguard {

class Registry {
 public:
  // Locks every record.
  explicit Registry(Shards& shards = process_state<Shards>()) : shards_(shards) {
    shards_.lock_all();
  }
  // Locks the records at these addresses, with those above and below them: in one shard, unless
  // they reach into another. No other address may be asked about, and no other Ref resolved.
  // Graphs and nodes above or below are reached only if `kind` is one of the two. Functions may
  // be found and watched this way, but adding, retiring or forgetting one needs every lock.
  Registry(Kind kind, const void* handle, const void* other = nullptr,
           Shards& shards = process_state<Shards>());
  ~Registry();
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  Record* find(Kind kind, const void* handle) const;
  Record* find_live(Kind kind, const void* handle) const;

  // The driver has just created `handle`.
  Record& add(Kind kind, void* handle, const CallSite& created, CUcontext context = nullptr);
  // The driver has handed out `handle` as belonging to `owner`: the known record only if it is
  // live under that very owner, and otherwise a new one.
  Record& sight(Kind kind, void* handle, Record& owner, const CallSite& seen);
  void change_owner(Record& record, Record& owner);

  // Those that end with the context and are not dead yet, oldest first. Needs every lock.
  std::vector<Ref> handles_of(CUcontext context) const;

  // Around a driver call that frees the record and all that it owns.
  Ref begin_retirement(Record& record, const Death& death);
  void cancel_retirement(Ref ref);
  void finish_retirement(Ref ref);
  void retire(Record& record, const Death& death);
  // For a handle whose fate is not known: it and all that it owns pass through from now on.
  void forget(Record& record);

  // For an address that the driver has freed or reissued. Finishes any retirement there, and gives
  // the dead record if the address is quarantined, or else null.
  Record* find_quarantined(Kind kind, const void* freed);

  Shard& shard_of(const Record& record) const;
  // Each locked shard.
  template <class Visit>
  void for_each_shard(Visit visit) const {
    if (only_ != nullptr) return visit(*only_);
    for (const auto& shard : shards_.all()) visit(*shard);
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for_each_shard([&](Shard& shard) { shard.for_each(visit); });
  }

 private:
  Shard* shard_at(const void* handle) const;
  void count_crossing(const Record& record, int step);
  void attach(Record& record, Record& owner);
  void detach(Record& record);
  template <class Visit>
  void dismantle(Record& root, Visit visit);
  void bury(Record& record, bool is_root);
  void bury_tree(Record& root);

  Shards& shards_;
  Shard* only_ = nullptr;
};

}  // namespace cuguard
