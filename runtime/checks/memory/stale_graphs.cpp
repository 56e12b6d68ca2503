// graph-uses-freed: a graph is launched, or copied, after something that it names has gone.
#include <fmt/core.h>

#include "runtime/base/os/pages.hpp"
#include "runtime/base/word_hash.hpp"
#include "runtime/checks/memory/parts.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/memory/graph_contents.hpp"
#include "runtime/state/memory/pools.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::memory {
namespace {

using Type = Resource::Type;

// A use of something that has gone. It needs Locked<Memory>.
struct StaleUse {
  OperationPtr operation;
  const Use* use = nullptr;

  bool is_certain() const { return use->word == nullptr; }
  // The free that came first is the cause: a block's, say, and not that of the segment around it.
  bool outranks(const StaleUse& other) const {
    if (other.use == nullptr) return true;
    if (is_certain() != other.is_certain()) return is_certain();
    return use->resource->death->site.nanoseconds < other.use->resource->death->site.nanoseconds;
  }
};

// What now lies where the use points, if that is of the same type.
ResourcePtr successor_of(Memory& memory, const Use& use) {
  if (use.resource->type > Type::block) return nullptr;
  if (use.resource->type == Type::block) return memory.blocks.find(use.address);
  const ResourcePtr successor = memory.live_allocation_at(use.address);
  return successor != nullptr && successor->type == use.resource->type ? successor : nullptr;
}

// Where the host may mean the successor, the use names that from now on. Returns whether it does.
bool pass_to_successor(Memory& memory, Use& use) {
  const Resource& gone = *use.resource;
  ResourcePtr successor = successor_of(memory, use);
  // A copy node holds the driver's own object for host memory, and not just its address.
  if (successor == nullptr || (use.word == nullptr && gone.is_host_memory())) return false;
  // A host may allocate again, and replay only if the address is the same. A pool's blocks come
  // back to the same addresses all the time, so there only a host that is known to do so is
  // trusted.
  const bool may_have_compared = gone.type == Type::block
                                     ? is_inside_graph_trees()
                                     : gone.times_offered == 0 || successor->size() >= gone.size();
  const bool is_meant = gone.type == Type::mapped ||
                        (successor->range.begin == gone.range.begin && may_have_compared);
  if (is_meant) use.resource = GraphRef(std::move(successor));
  return is_meant;
}

// `is_at_fault` is asked about each use that is not rubbish.
StaleUse worst_use(const Operations& operations,
                   absl::FunctionRef<bool(CUgraphNode, const OperationPtr&, Use&)> is_at_fault) {
  StaleUse worst;
  for (const auto& [node, operation] : operations) {
    for (Use& use : operation->uses) {
      if (operation->operand(use).is_rubbish() || !is_at_fault(node, operation, use)) continue;
      if (StaleUse stale{operation, &use}; stale.outranks(worst)) worst = std::move(stale);
    }
  }
  return worst;
}

// Its first stack, that of the call itself, is still to come.
Finding finding_of(const std::string& graph, const char* verb, const Operation& operation,
                   const Use& use, const std::string& what_happened) {
  Finding finding{Check::graph_uses_freed,
                  fmt::format("{} was {} after {}", graph, verb, what_happened)};
  if (use.resource->death)
    finding.stacks.push_back({use.resource->ending(), use.resource->death->site});
  finding.stacks.push_back({operation.describe(use), operation.site});
  return finding;
}

Finding finding_of(Memory& memory, const std::string& graph, const char* verb,
                   const StaleUse& stale) {
  const Resource& gone = *stale.use->resource;
  const char* names = gone.type == Type::handle ? ", which it names," : " that it names";
  Finding finding = finding_of(graph, verb, *stale.operation, *stale.use,
                               fmt::format("{}{} {}", gone.name(), names, fate_of(gone)));
  // The host may have taken the same block again on purpose.
  const ResourcePtr successor = successor_of(memory, *stale.use);
  const bool may_be_meant = gone.type == Type::block && successor != nullptr &&
                            successor->range.begin == gone.range.begin &&
                            successor->size() >= gone.size();
  if (!stale.is_certain() || may_be_meant) finding.severity = Severity::warning;
  finding.action = verb;
  if (gone.is_kept_back) {
    finding.action += "; that address is being kept from a new owner";
  } else if (successor != nullptr) {
    finding.action += "; that memory has a new owner";
  }
  return finding;
}

// Refuses the call if the finding is certain, and otherwise reports it and lets the call go ahead.
std::optional<CUresult> act_on(Call& call, const char* verb, Finding finding) {
  const bool is_certain = finding.severity != Severity::warning;
  Finding told = finding;
  told.stacks.insert(told.stacks.begin(), {verb, CallSite::now()});
  if (call.entry.effect == Effect::launch && !(is_certain && takes_precautions())) {
    risky_work_queued.announce({driver::current_context(), told.message, told.stacks});
  }
  if (is_certain) return refuse(call, {std::move(finding), verb, CUDA_ERROR_INVALID_VALUE});
  report(std::move(told));
  return std::nullopt;
}

// The host can unmap such memory, or return from its frame, without a call that cuguard sees.
std::optional<Finding> check_pageable_memory(Call& call, const std::string& graph,
                                             const std::vector<PageableUse>& uses) {
  for (const auto& [operation, use] : uses) {
    if (!os::is_mapped(use->address)) {
      return finding_of(graph, "launched", *operation, *use,
                        "pageable memory that it names was unmapped");
    }
    Resource& pageable = *use->resource;
    if (!pageable.stack_owner) continue;
    // A walk of the stack takes longer than the launch, so each stack is walked once.
    WordHash stack;
    stack.add(call.site().stack, reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)));
    if (pageable.live_under == stack.value()) continue;
    if (pageable.stack_owner->has_returned(use->address)) {
      return finding_of(graph, "launched", *operation, *use,
                        "a buffer that it names went with a stack frame that has returned");
    }
    pageable.live_under = stack.value();
  }
  return std::nullopt;
}

std::optional<CUresult> check_launch(Call& call, CUgraphExec executable) {
  std::optional<Finding> finding;
  std::vector<PageableUse> on_pageable_memory;
  std::string name;
  {
    const Registry registry(Kind::executable, executable);
    const Record* record = registry.find_live(Kind::executable, executable);
    ExecutableContents* contents = record != nullptr ? contents_of(*record).get() : nullptr;
    const Locked<Memory> memory;
    memory->update_launch_checking();
    if (contents == nullptr) return std::nullopt;
    if (contents->checked_at != memory->generation()) {
      contents->on_pageable_memory.clear();
      const auto is_gone = [&](CUgraphNode node, const OperationPtr& operation, Use& use) {
        if (contents->disabled.contains(node)) return false;
        if (use.resource->type == Type::pageable)
          contents->on_pageable_memory.push_back({operation, &use});
        return !use.resource->is_live() && !pass_to_successor(*memory, use);
      };
      if (const StaleUse stale = worst_use(contents->operations, is_gone); stale.use != nullptr) {
        finding = finding_of(*memory, record->name(), "launched", stale);
      } else {
        contents->checked_at = memory->generation();
      }
    }
    on_pageable_memory = contents->on_pageable_memory;
    if (!on_pageable_memory.empty()) name = record->name();
  }
  if (!finding || finding->severity == Severity::warning) {
    if (auto certain = check_pageable_memory(call, name, on_pageable_memory)) finding = certain;
  }
  return finding ? act_on(call, "launched", std::move(*finding)) : std::nullopt;
}

std::optional<Finding> find_stale_use(CUgraph graph, const char* verb,
                                      bool (*matters)(const Use&)) {
  const Registry registry(Kind::graph, graph);
  Record* record = registry.find_live(Kind::graph, graph);
  if (record == nullptr) return std::nullopt;
  const Operations operations = operations_of(*record);
  const Locked<Memory> memory;
  const StaleUse stale =
      worst_use(operations, [&](CUgraphNode, const OperationPtr& operation, Use& use) {
        // A set node holds only the address, and so survives where that has been reissued.
        return matters(use) && !use.resource->is_live() &&
               !(operation->is_set && pass_to_successor(*memory, use));
      });
  if (stale.use == nullptr) return std::nullopt;
  return finding_of(*memory, record->name(), verb, stale);
}

// A node may yet be updated, so before a launch only what can crash the driver is refused.
std::optional<CUresult> check_copy(Call& call, CUgraph graph, const char* verb,
                                   bool (*crashes_on)(const Use&)) {
  std::optional<Finding> finding = find_stale_use(graph, verb, crashes_on);
  return finding ? act_on(call, verb, std::move(*finding)) : std::nullopt;
}

// The driver rejects a set node whose memory is no longer mapped.
void explain_failed_instantiation(Call& call, CUresult result) {
  if (result != CUDA_ERROR_INVALID_VALUE || !call.entry.parameters.has(Role::executable_out))
    return;
  const auto is_certain = [](const Use& use) { return use.word == nullptr; };
  auto finding = find_stale_use(call.first<CUgraph>(Role::graph), "instantiated", is_certain);
  if (!finding) return;
  finding->action = "the driver returned an error";
  report_at("instantiated", std::move(*finding));
}

std::optional<CUresult> check_instantiation(Call& call, CUgraphExec*, CUgraph graph) {
  return check_copy(call, graph, "instantiated", [](const Use& use) {
    const Type type = use.resource->type;
    return use.word == nullptr && (type < Type::pool || type > Type::pageable);
  });
}

bool is_code(const Use& use) { return use.resource->type == Type::code; }

std::optional<CUresult> check_clone(Call& call, CUgraph*, CUgraph graph) {
  return check_copy(call, graph, "cloned", is_code);
}

std::optional<CUresult> check_child(Call& call, CUgraphNode*, CUgraph, const CUgraphNode*,
                                    std::size_t, CUgraph child) {
  return check_copy(call, child, "cloned", is_code);
}

std::optional<CUresult> check_any_node(Call& call) {
  const auto* params = call.first<const CUgraphNodeParams*>(Role::node_params);
  const bool clones = params != nullptr && params->type == CU_GRAPH_NODE_TYPE_GRAPH &&
                      params->graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE;
  return clones ? check_copy(call, params->graph.graph, "cloned", is_code) : std::nullopt;
}

}  // namespace

void validate_graphs(const Steps& all_steps) {
  const Steps steps = all_steps.when(slow_path::graph_names_freed);
  steps.before<check_launch, cuGraphLaunch>();
  steps.before<check_instantiation, cuGraphInstantiate, cuGraphInstantiate_v2,
               cuGraphInstantiateWithFlags, cuGraphInstantiateWithParams>();
  steps.before<check_clone, cuGraphClone>();
  steps.before<check_child, cuGraphAddChildGraphNode>();
  steps.before<check_any_node, cuGraphAddNode, cuGraphAddNode_v2, cuGraphAddNode_v3,
               cuGraphNodeSetParams, cuGraphNodeSetParams_v2>();
  call_failed.subscribe(explain_failed_instantiation);
}

}  // namespace cuguard::memory
