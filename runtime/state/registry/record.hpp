// What is known of one handle. Records are read and written through a Registry.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include "runtime/base/settings.hpp"
#include "runtime/driver/call.hpp"

namespace cuguard {

// The addresses of dead streams, events and root graphs are kept from being reissued.
constexpr std::size_t quarantined_kind_count = 3;
inline bool has_quarantine(Kind kind) {
  return static_cast<std::size_t>(kind) < quarantined_kind_count && takes_precautions();
}

// A retiring handle is inside a driver call that may free it, so its address may be reissued at
// any instant.
enum class Life : std::uint8_t { live, retiring, dead };

struct Record;

// A record's storage is reused, so anything that outlives the lock holds one of these.
struct Ref {
  Record* record = nullptr;
  std::uint64_t generation = 0;

  // Null once the record has been forgotten.
  Record* get() const;
  // Null also once the handle is dead.
  Record* alive() const;
};

struct Death {
  CallSite site;
  const char* call = "";
  // How a handle that the host did not name came to be freed: "with its context".
  const char* circumstance = nullptr;
};

inline Death death_by(Call& call, const char* circumstance = nullptr) {
  return {call.site().timed(), call.entry.name, circumstance};
}

struct StreamState {
  bool blocking = true;
};

struct EventState {
  bool shared_between_processes = false;
};

struct UserObjectRefs;
struct DeleteUserObjectRefs {
  void operator()(UserObjectRefs* refs) const;
};

// Of a graph or an executable graph.
struct GraphState {
  bool refs_known = true;
  bool untouched = false;         // it has never held anything, so it can be its own placeholder
  bool has_added_nodes = false;   // nodes that came from outside a capture
  bool has_freed_child = false;   // the driver would free that child again
  bool incomplete = false;        // a capture into a child failed
  bool disposal_pending = false;  // destroyed for the host, kept until its children's captures end
};

struct UserObjectState {
  std::uint64_t host_references = 0;
  const void* data = nullptr;  // of its destructor, as the driver got it
};

struct PhysicalState {
  std::uint64_t references = 1;
};

// What is kept at a quarantined address only so that it is not reissued.
struct PlaceholderState {
  bool is_block = false;        // of the heap, and not an event or empty graph of the driver's
  CUcontext context = nullptr;  // of an event
};

// Hears of one handle's death, with the handle's shard locked. It is then destroyed, as it is
// without being told when the record is forgotten.
struct Watcher {
  virtual ~Watcher() = default;
  virtual void on_death(const Record&) {}
};

struct Record {
  void* handle = nullptr;
  std::uint64_t generation = 0;  // unique, and rising within a shard; 0 while unused
  std::uint32_t number = 0;      // the 7 of "stream #7"
  Kind kind = Kind::stream;
  Life life = Life::live;
  bool quarantined = false;  // dead, and its address must not be reissued

  Record* next_in_bucket = nullptr;
  CUcontext context = nullptr;  // with which it ends
  // A graph owns its nodes, and a node its graphs. A library, module or array that the host made
  // owns all that was got from it, directly or not.
  Record* owner = nullptr;
  Record* first_owned = nullptr;
  Record* next_sibling = nullptr;
  Record* previous_sibling = nullptr;

  CallSite created;
  Death death;
  std::variant<std::monostate, StreamState, EventState, GraphState, UserObjectState, PhysicalState,
               PlaceholderState>
      state;
  std::unique_ptr<UserObjectRefs, DeleteUserObjectRefs>
      user_objects;  // of a graph or an executable graph
  std::unique_ptr<Watcher> watcher;

  Ref ref() { return {this, generation}; }
  template <class State>
  State& as() {
    return std::get<State>(state);
  }
  bool has_placeholder() const { return std::holds_alternative<PlaceholderState>(state); }
  // The graph that holds this node or child graph; null for a root.
  Record* parent_graph() const;
  Record& root_graph();
  // "stream #7"
  std::string name() const;
};

inline Record* Ref::get() const {
  return record != nullptr && record->generation == generation ? record : nullptr;
}

inline Record* Ref::alive() const {
  Record* found = get();
  return found != nullptr && found->life != Life::dead ? found : nullptr;
}

// Visits `root` and all that it owns, owners first. `visit` must leave the tree as it is.
template <class Visit>
void for_each_in_tree(Record& root, Visit visit) {
  for (Record* at = &root; at != nullptr;) {
    visit(*at);
    if (at->first_owned != nullptr) {
      at = at->first_owned;
      continue;
    }
    while (at != &root && at->next_sibling == nullptr) at = at->owner;
    at = at == &root ? nullptr : at->next_sibling;
  }
}

}  // namespace cuguard
