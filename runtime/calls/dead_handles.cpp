#include "runtime/calls/dead_handles.hpp"

#include <fmt/core.h>

#include "runtime/base/settings.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/capture/hierarchy.hpp"
#include "runtime/driver.hpp"

namespace cuguard {
namespace {

constinit std::atomic<bool> sees_every_creation{true};

CUresult driver_error_for(const Record& record) {
  if (record.death.circumstance == with_green_context) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  const bool belongs_to_queue = record.kind == Kind::stream || record.kind == Kind::event;
  return belongs_to_queue ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
}

std::optional<Refusal> object_to_broken(const Call& call, Record& record) {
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

}  // namespace

void distrust_freed_addresses() { sees_every_creation = false; }

bool is_certainly_gone(const Record& record) { return record.has_shell() || sees_every_creation; }

Refusal object_to_dead(const Call& call, const Record& record) {
  const Death& death = record.death;
  std::string message = fmt::format("{} on {}, destroyed {} earlier", call.entry.name,
                                    record.name(), time_since(death.site));
  if (death.circumstance != nullptr) {
    message += fmt::format(" {}, by {}", death.circumstance, death.call);
  }
  Refusal refusal{{Check::use_after_destroy,
                   std::move(message),
                   "",
                   {{"destroyed", death.site}, {"created", record.created}}},
                  "used",
                  driver_error_for(record)};
  if (call.entry.effect == Effect::destroy) {
    const bool is_release = record.kind == Kind::user_object;
    refusal.finding.check = is_release ? Check::user_object_over_release : Check::double_destroy;
    refusal.label = is_release ? "released" : "destroyed again";
  }
  return refusal;
}

CUresult refuse(Call& call, Refusal refusal) {
  Finding& finding = refusal.finding;
  finding.stacks.insert(finding.stacks.begin(), {refusal.label, CallSite::now()});
  finding.action = protecting()
                       ? fmt::format("call refused with {}", driver::error_name(refusal.error))
                       : "call passed to the driver";
  report(finding);
  return protecting() ? refusal.error : call.forward();
}

bool may_walk_broken_graph(const EntryPoint& entry) {
  return entry.effect == Effect::walk_graph && capture::has_any_child_failed();
}

std::optional<CUresult> check_handles(Call& call) {
  const bool walks_graph = may_walk_broken_graph(call.entry);
  std::optional<Refusal> refusal;
  call.for_each_handle([&](Kind kind, void* handle) {
    if (!(walks_graph || may_be_dead(kind, handle)) || refusal) return;
    const Registry registry(kind, handle);
    Record* record = registry.find(kind, handle);
    if (record == nullptr) return;
    if (record->life != Life::dead) {
      if (walks_graph) refusal = object_to_broken(call, *record);
    } else if (is_certainly_gone(*record)) {
      refusal = object_to_dead(call, *record);
    }
  });
  if (!refusal) return std::nullopt;
  return refuse(call, std::move(*refusal));
}

}  // namespace cuguard
