// The handles of this process, scoped as the driver owns them. It takes no lock and never calls
// the driver.
//
// The driver reuses a freed address at once, so an address only finds a record, and the newest
// claim to an address wins. Whatever was begun on an older record goes on through its Ref, which
// no longer resolves.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "runtime/registry/record.hpp"

namespace cuguard {

// What is kept at an address only so that it is not reissued.
struct Shell {
  Kind kind = Kind::stream;
  void* handle = nullptr;
  bool is_block = false;  // of the heap, and not an event or empty graph of the driver's
};

class Registry {
 public:
  // Destroyed streams, events and root graphs of each kind whose addresses are kept back.
  static constexpr std::size_t quarantine_size = 256;
  // Other dead handles of each kind that are remembered, beyond those of the latest retirement.
  static constexpr std::size_t graveyard_size = 16384;

  Record* find(Kind kind, const void* handle) const;
  Record* find_live(Kind kind, const void* handle) const;

  // The driver has just created `handle`.
  Record& add(Kind kind, void* handle, Record* owner, const Moment& created);
  // The driver has handed out `handle` as belonging to `owner`: the known record only if it is
  // live under that very owner, and otherwise a new one.
  Record& sight(Kind kind, void* handle, Record& owner, const Moment& seen);
  void change_owner(Record& record, Record& owner);

  // Around a driver call that frees the record and all that it owns.
  Ref begin_retirement(Record& record, const Death& death);
  void cancel_retirement(Ref ref);
  void finish_retirement(Ref ref);
  void retire(Record& record, const Death& death);
  // For a handle whose fate is not known: it and all that it owns pass through from now on.
  void forget(Record& record);

  // Keeps the object at a quarantined record's address alive in `context`.
  static void keep_shell(Record& record, Ref context);
  // For an address that the driver has evidently freed.
  bool is_quarantined(Kind kind, const void* freed);
  // Whether a newcomer has landed on a quarantined address and so must become its shell.
  bool set_aside(Kind kind, const void* newcomer, Ref context);
  // The same for a heap block at the address of a handle that was just destroyed.
  bool keep_block(Kind kind, const void* block);
  // The caller destroys these, with the lock released. The first has no handle if none has expired.
  Shell take_expired_shell(bool may_be_graph);
  bool has_expired_shells() const { return !expired_.empty(); }
  std::vector<Shell> take_shells_in(const Record& context);

  template <class Visit>
  void for_each(Visit visit) {
    for (Record& record : storage_) {
      if (record.generation != 0) visit(record);
    }
  }

 private:
  struct Dead {
    std::array<Ref, quarantine_size> quarantine;
    std::size_t next_place = 0;
    std::deque<Ref> graveyard;
    std::size_t graves = 0;  // cheaper than the deque's own count

    void add_grave(Record& record) {
      graveyard.push_back(record.ref());
      ++graves;
    }
  };

  std::size_t bucket_of(const void* handle) const;
  void grow_index();
  template <class Visit>
  void dismantle(Record& root, Visit visit);
  void trim_graveyard(Kind kind);
  void bury(Record& record, bool is_root);
  void release(Record& record);

  std::deque<Record> storage_;
  Record* unused_ = nullptr;
  std::vector<Record*> buckets_ = std::vector<Record*>(4096);
  std::uint64_t last_generation_ = 0;
  std::array<std::uint32_t, kind_count> last_number_{};
  std::array<Dead, kind_count> dead_;
  std::vector<Shell> expired_;
};

}  // namespace cuguard
