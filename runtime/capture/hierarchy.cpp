#include "runtime/capture/hierarchy.hpp"

#include <fmt/core.h>

#include "runtime/attention.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/lifetime.hpp"
#include "runtime/driver.hpp"
#include "runtime/registry/holdings.hpp"
#include "runtime/tracker.hpp"

namespace cuguard::capture {
namespace {

// Guarded by the captures' lock.
struct PendingDisposals {
  std::vector<Ref> roots;
};

constinit std::atomic<bool> any_child_failed{false};

Capture* capture_below(Tracker& tracker, const Record& graph) {
  for (const CapturePtr& capture : tracker.captures->all()) {
    if (is_nested_in(capture->graph.alive(), &graph)) return capture.get();
  }
  return nullptr;
}

bool is_captured_into(Tracker& tracker, const Record& graph) {
  return std::ranges::any_of(tracker.captures->all(), [&](const CapturePtr& capture) {
    return capture->graph.alive() == &graph;
  });
}

struct Release {
  CUgraph graph;
  CUuserObject object;
  unsigned count;
};

std::vector<Release> references_in(Record& root) {
  std::vector<Release> releases;
  for_each_in_tree(root, [&](Record& graph) {
    const auto holdings = std::move(graph.holdings);
    if (holdings == nullptr) return;
    for (const auto& [generation, holding] : *holdings) {
      const Record* object = holding.object.alive();
      if (object == nullptr || holding.count == 0) continue;
      releases.push_back({static_cast<CUgraph>(graph.handle),
                          static_cast<CUuserObject>(object->handle),
                          static_cast<unsigned>(holding.count)});
    }
  });
  return releases;
}

// Returns whether the graph is dealt with.
bool try_to_dispose(Ref ref) {
  std::vector<Release> releases;
  CUgraph freeable = nullptr;
  {
    Tracker tracker;
    Record* root = ref.alive();
    if (root == nullptr || root->life != Life::live) return true;
    const bool beyond_saving = root->as<GraphState>().has_freed_child;
    if (capture_below(tracker, *root) != nullptr && !beyond_saving) return false;
    if (beyond_saving) {
      releases = references_in(*root);
    } else if (is_captured_into(tracker, *root)) {
      return false;
    } else {
      freeable = static_cast<CUgraph>(root->handle);
    }
    // Its captures, if any, still need the records.
    if (capture_below(tracker, *root) == nullptr && !is_captured_into(tracker, *root)) {
      tracker.registry.begin_retirement(*root, Death(root->death));
    }
  }
  for (const auto& [graph, object, count] : releases) {
    DRIVER(cuGraphReleaseUserObject)(graph, object, count);
  }
  if (freeable != nullptr) DRIVER(cuGraphDestroy)(freeable);
  settle_retirement(ref, true);
  const Registry registry;
  return ref.alive() == nullptr;
}

}  // namespace

bool is_fragile(Tracker& tracker, Record& graph) {
  return graph.as<GraphState>().has_freed_child || capture_below(tracker, graph) != nullptr;
}

void note_failed_child(Record& node, const Death& death, bool freed) {
  any_child_failed = true;
  for (Record* above = node.parent_graph(); above != nullptr; above = above->parent_graph()) {
    GraphState& state = above->as<GraphState>();
    state.incomplete = true;
    state.has_freed_child |= freed;
    if (!state.disposal_pending) above->death = death;
  }
}

bool has_any_child_failed() { return any_child_failed; }

void dispose_of(Ref root) {
  if (try_to_dispose(root)) return;
  const Locked<Captures> captures;
  process_state<PendingDisposals>().roots.push_back(root);
}

void dispose_of_pending() {
  std::vector<Ref> roots;
  {
    const Locked<Captures> captures;
    roots.swap(process_state<PendingDisposals>().roots);
  }
  for (const Ref& root : roots) dispose_of(root);
}

[[gnu::noinline]] std::optional<CUresult> destroy_fragile_graph(Call& call, CUgraph graph) {
  const Death death = call.death();
  std::optional<Refusal> refusal;
  std::optional<Finding> abandonment;
  Ref root;
  {
    Tracker tracker;
    Record* record = tracker.registry.find_live(Kind::graph, graph);
    if (record == nullptr || record->owner != nullptr) return std::nullopt;
    if (record->as<GraphState>().disposal_pending) {
      refusal = object_to_dead(call, *record);
    } else if (!is_fragile(tracker, *record) || is_captured_into(tracker, *record)) {
      return std::nullopt;
    } else if (Capture* inner = capture_below(tracker, *record)) {
      abandonment = {Check::capture_abandoned,
                     fmt::format("{} was destroyed during {}, which goes into a child of it",
                                 record->name(), inner->name()),
                     protecting() ? "the graph is freed when that capture has ended, and failed"
                                  : "call passed to the driver",
                     {{"began", inner->began}}};
    }
    if (!refusal && protecting()) {
      record->as<GraphState>().disposal_pending = true;
      record->death = death;
      root = record->ref();
    }
  }
  if (refusal) return refuse(call, std::move(*refusal));
  if (abandonment) {
    abandonment->stacks.insert(abandonment->stacks.begin(), {"destroyed", CallSite::now()});
    report(*abandonment);
  }
  if (!protecting()) return std::nullopt;
  dispose_of(root);
  return CUDA_SUCCESS;
}

std::optional<CUresult> refuse_to_free_captured_child(Call& call, CUgraphNode node) {
  if (!attention::on(attention::capturing)) return std::nullopt;
  std::optional<Refusal> refusal;
  {
    Tracker tracker;
    const Record* owner = tracker.registry.find_live(Kind::node, node);
    if (owner == nullptr) return std::nullopt;
    for (const CapturePtr& capture : tracker.captures->all()) {
      const Record* above = capture->graph.alive();
      while (above != nullptr && above != owner) above = above->owner;
      if (above == nullptr) continue;
      refusal = {{Check::destroy_during_capture,
                  fmt::format("{} on {} would free the graph of {}", call.entry.name, owner->name(),
                              capture->name()),
                  "",
                  {{"began", capture->began}}},
                 "destroyed",
                 CUDA_ERROR_ILLEGAL_STATE};
    }
  }
  if (!refusal) return std::nullopt;
  return refuse(call, std::move(*refusal));
}

}  // namespace cuguard::capture
