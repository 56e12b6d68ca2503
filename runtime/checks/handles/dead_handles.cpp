#include "runtime/checks/handles/handles.hpp"

#include <fmt/core.h>

#include "runtime/checks/handles/lifetime.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::handles {
namespace {

constinit std::atomic<bool> sees_every_creation{true};

std::optional<Refusal> refusal_of_broken(const Call& call, Record& record) {
  if (record.kind != Kind::graph && record.kind != Kind::node) return std::nullopt;
  Record& root = record.root_graph();
  if (root.kind != Kind::graph || !root.as<GraphState>().incomplete) return std::nullopt;
  return Refusal{{Check::use_after_destroy,
                  fmt::format("{} on {}, which lost a child graph to a failed capture {} earlier",
                              call.entry.name, root.name(), time_since(root.death.site)),
                  "",
                  {{"destroyed", root.death.site}, {"created", root.created}}},
                 "used",
                 CUDA_ERROR_INVALID_VALUE};
}

std::optional<CUresult> refuse_dead_handles(Call& call) {
  std::optional<Refusal> refusal;
  call.for_each_handle([&](Kind kind, void* handle) {
    if (refusal || !may_be_dead(kind, handle)) return;
    const Registry registry(kind, handle);
    const Record* record = registry.find(kind, handle);
    if (record != nullptr && record->life == Life::dead && is_certainly_gone(*record)) {
      refusal = refusal_of_dead(call, *record);
    }
  });
  return refuse_if(call, refusal);
}

std::optional<CUresult> refuse_broken_graphs(Call& call) {
  std::optional<Refusal> refusal;
  call.for_each_handle([&](Kind kind, void* handle) {
    const Registry registry(kind, handle);
    Record* record = registry.find_live(kind, handle);
    if (!refusal && record != nullptr) refusal = refusal_of_broken(call, *record);
  });
  return refuse_if(call, refusal);
}

}  // namespace

void validate(const Steps& steps) {
  using namespace slow_path;
  explain_failures(steps);
  steps.when(may_name_dead_handle).before<refuse_dead_handles>(every_entry_point);
  steps.when(child_capture_failed)
      .before<refuse_broken_graphs>(with_effect<Effect::walk_graph, Effect::begin_capture>);
}

void distrust_freed_addresses() { sees_every_creation = false; }

bool is_certainly_gone(const Record& record) {
  return record.has_placeholder() || sees_every_creation;
}

}  // namespace cuguard::handles
