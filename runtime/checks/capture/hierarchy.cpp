#include "runtime/checks/capture/hierarchy.hpp"

#include <fmt/core.h>

#include "runtime/checks/capture/parts.hpp"
#include "runtime/state/registry/dead_handle.hpp"
#include "runtime/state/registry/placeholders.hpp"
#include "runtime/state/registry/user_object_refs.hpp"

namespace cuguard::capture {
namespace {

// Guarded by the captures' lock.
struct PendingDisposals {
  std::vector<Ref> roots;
};

Capture* capture_below(CapturesAndRecords& locked, const Record& graph) {
  for (const CapturePtr& capture : locked.captures->all()) {
    if (is_nested_in(capture->graph.alive(), &graph)) return capture.get();
  }
  return nullptr;
}

bool is_captured_into(CapturesAndRecords& locked, const Record& graph) {
  return std::ranges::any_of(locked.captures->all(), [&](const CapturePtr& capture) {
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
    const auto refs = std::move(graph.user_objects);
    if (refs == nullptr) return;
    for (const auto& [generation, held] : *refs) {
      const Record* object = held.object.alive();
      if (object == nullptr || held.count == 0) continue;
      releases.push_back({static_cast<CUgraph>(graph.handle),
                          static_cast<CUuserObject>(object->handle),
                          static_cast<unsigned>(held.count)});
    }
  });
  return releases;
}

// Returns whether the graph is dealt with.
bool try_to_dispose(Ref ref) {
  std::vector<Release> releases;
  CUgraph freeable = nullptr;
  {
    CapturesAndRecords locked;
    Record* root = ref.alive();
    if (root == nullptr || root->life != Life::live) return true;
    const bool beyond_saving = root->as<GraphState>().has_freed_child;
    if (capture_below(locked, *root) != nullptr && !beyond_saving) return false;
    if (beyond_saving) {
      releases = references_in(*root);
    } else if (is_captured_into(locked, *root)) {
      return false;
    } else {
      freeable = static_cast<CUgraph>(root->handle);
    }
    // Its captures, if any, still need the records.
    if (capture_below(locked, *root) == nullptr && !is_captured_into(locked, *root)) {
      locked.registry.begin_retirement(*root, Death(root->death));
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

// Begins a nested capture in relaxed mode if an outer capture of this thread forbids the same
// calls. If one call invalidated both, neither could be ended without a crash.
void relax_nested_capture(Call& call, CUstream, CUgraph graph) {
  if (!takes_precautions()) return;
  auto& mode = call.argument<CUstreamCaptureMode>(call.index_of(Role::capture_mode));
  CapturesAndRecords locked;
  const Record* record = locked.registry.find_live(Kind::graph, graph);
  const auto is_as_strict = [&](const CapturePtr& outer) {
    return outer->mode == mode && outer->began.tid == os::thread_id() &&
           is_nested_in(record, outer->graph.alive());
  };
  if (std::ranges::any_of(locked.captures->all(), is_as_strict))
    mode = CU_STREAM_CAPTURE_MODE_RELAXED;
}

std::optional<CUresult> destroy_fragile_graph(Call& call, CUgraph graph) {
  const Death death = death_by(call);
  std::optional<Refusal> refusal;
  std::optional<Finding> abandonment;
  Ref root;
  {
    CapturesAndRecords locked;
    Record* record = locked.registry.find_live(Kind::graph, graph);
    if (record == nullptr || record->owner != nullptr) return std::nullopt;
    if (record->as<GraphState>().disposal_pending) {
      refusal = refusal_of_dead(call, *record);
    } else if (!is_fragile(locked, *record) || is_captured_into(locked, *record)) {
      return std::nullopt;
    } else if (Capture* inner = capture_below(locked, *record)) {
      abandonment = {
          .check = Check::capture_abandoned,
          .message = fmt::format("{} was destroyed during {}, which goes into a child of it",
                                 record->name(), inner->name()),
          .action = "call passed to the driver",
          .stacks = {{"destroyed", {}}, {"began", inner->began}},
          .protection = "the graph is freed when that capture has ended, and failed"};
    }
    if (!refusal && takes_precautions()) {
      record->as<GraphState>().disposal_pending = true;
      record->death = death;
      root = record->ref();
    }
  }
  if (abandonment) {
    abandonment->stacks[0].site = CallSite::now();
    report(*abandonment);
  }
  if (root.record == nullptr) return refuse_if(call, refusal);
  dispose_of(root);
  return CUDA_SUCCESS;
}

std::optional<CUresult> refuse_to_free_captured_child(Call& call, CUgraphNode node) {
  std::optional<Refusal> refusal;
  if (CapturesAndRecords locked;
      const Record* owner = locked.registry.find_live(Kind::node, node)) {
    for (const CapturePtr& capture : locked.captures->all()) {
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
  return refuse_if(call, refusal);
}

std::optional<CUresult> refuse_to_replace_captured_child(Call& call, CUgraphNode node,
                                                         CUgraphNodeParams* params) {
  if (params == nullptr || params->type != CU_GRAPH_NODE_TYPE_GRAPH) return std::nullopt;
  return refuse_to_free_captured_child(call, node);
}

}  // namespace

bool is_fragile(CapturesAndRecords& locked, Record& graph) {
  return graph.as<GraphState>().has_freed_child || capture_below(locked, graph) != nullptr;
}

void note_failed_child(Record& node, const Death& death, bool freed) {
  slow_path::set(slow_path::child_capture_failed, true);
  for (Record* above = node.parent_graph(); above != nullptr; above = above->parent_graph()) {
    GraphState& state = above->as<GraphState>();
    state.incomplete = true;
    state.has_freed_child |= freed;
    if (!state.disposal_pending) above->death = death;
  }
}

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

void attend_to_hierarchy(const Steps& steps) {
  using namespace slow_path;
  steps.before<relax_nested_capture, cuStreamBeginCaptureToGraph>();
  steps.when(capturing | child_capture_failed).before<destroy_fragile_graph, cuGraphDestroy>();
  steps.when(capturing).before<refuse_to_free_captured_child, cuGraphDestroyNode>();
  steps.when(capturing)
      .before<refuse_to_replace_captured_child, cuGraphNodeSetParams, cuGraphNodeSetParams_v2>();
}

}  // namespace cuguard::capture
