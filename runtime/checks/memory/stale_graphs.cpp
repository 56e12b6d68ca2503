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
  Use* use = nullptr;
  Severity severity = Severity::note;

  // The free that came first is the cause: a block's, say, and not that of the segment around it.
  bool outranks(const StaleUse& other) const {
    if (other.use == nullptr || severity != other.severity) return severity >= other.severity;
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

// A copy node holds the driver's own object for such memory, and not just its address.
bool is_copy_of_host_memory(const Use& use) {
  return use.word == nullptr &&
         (use.resource->type == Type::pinned || use.resource->type == Type::registered);
}

// Nothing if the use is sound after all. Where the successor may be meant, it names that from now
// on.
std::optional<Severity> judge(Memory& memory, Use& use) {
  const Resource& gone = *use.resource;
  const Severity severity = use.word == nullptr ? Severity::error : Severity::warning;
  ResourcePtr successor = successor_of(memory, use);
  if (successor == nullptr || is_copy_of_host_memory(use)) return severity;
  const bool is_in_same_place = successor->range.begin == gone.range.begin;
  if (gone.type == Type::mapped || (is_in_same_place && is_inside_graph_trees())) {
    use.resource = Name(std::move(successor));
    return std::nullopt;
  }
  // Its address could not be kept back, so the host may have compared the two and found them equal.
  return is_in_same_place && gone.type != Type::block ? Severity::note : severity;
}

StaleUse worst_use(Memory& memory, const Operations& operations,
                   absl::FunctionRef<bool(CUgraphNode, const OperationPtr&, const Use&)> counts) {
  StaleUse worst;
  for (const auto& [node, operation] : operations) {
    for (Use& use : operation->uses) {
      const bool is_rubbish = operation->operand(use).is_rubbish();
      if (is_rubbish || !counts(node, operation, use) || use.resource->is_live()) continue;
      const std::optional<Severity> severity = judge(memory, use);
      if (!severity) continue;
      StaleUse stale{operation, &use, *severity};
      if (stale.outranks(worst)) worst = std::move(stale);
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
  const char* names = gone.type == Type::event ? ", which it names," : " that it names";
  Finding finding = finding_of(graph, verb, *stale.operation, *stale.use,
                               fmt::format("{}{} {}", gone.name(), names, fate_of(gone)));
  finding.severity = stale.severity;
  finding.action = verb;
  if (gone.is_kept_back) {
    finding.action += "; that address is being kept from a new owner";
  } else if (successor_of(memory, *stale.use) != nullptr) {
    finding.action += "; that memory has a new owner";
  }
  return finding;
}

// Refuses the call if the finding is certain, and otherwise reports it and lets the call go ahead.
std::optional<CUresult> act_on(Call& call, const char* verb, Finding finding) {
  const Severity severity = finding.severity.value_or(Severity::error);
  Finding told = finding;
  told.stacks.insert(told.stacks.begin(), {verb, CallSite::now()});
  const bool runs =
      severity == Severity::warning || (severity == Severity::error && !takes_precautions());
  if (runs && call.entry.effect == Effect::launch) {
    risky_work_queued.announce({driver::current_context(), told.message, told.stacks});
  }
  if (severity == Severity::error) {
    return refuse(call, {std::move(finding), verb, CUDA_ERROR_INVALID_VALUE});
  }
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
    memory->drop_settled_doubts();
    if (contents == nullptr) return std::nullopt;
    if (contents->sound_at != memory->doubts()) {
      contents->on_pageable_memory.clear();
      const auto is_enabled = [&](CUgraphNode node, const OperationPtr& operation, const Use& use) {
        if (contents->disabled.contains(node)) return false;
        if (use.resource->type == Type::pageable)
          contents->on_pageable_memory.push_back({operation, &use});
        return true;
      };
      const StaleUse stale = worst_use(*memory, contents->operations, is_enabled);
      if (stale.use != nullptr) finding = finding_of(*memory, record->name(), "launched", stale);
      if (stale.severity == Severity::note) contents->sound_at = memory->doubts();
    }
    on_pageable_memory = contents->on_pageable_memory;
    if (!on_pageable_memory.empty()) name = record->name();
  }
  if (!finding || finding->severity != Severity::error) {
    if (auto certain = check_pageable_memory(call, name, on_pageable_memory)) finding = certain;
  }
  return finding ? act_on(call, "launched", std::move(*finding)) : std::nullopt;
}

// A node may yet be updated, so before a launch only what would crash the driver is refused.
std::optional<CUresult> check_copy(Call& call, CUgraph graph, const char* verb,
                                   bool (*crashes_on)(const Use&)) {
  std::optional<Finding> finding;
  {
    const Registry registry(Kind::graph, graph);
    Record* record = registry.find_live(Kind::graph, graph);
    if (record == nullptr) return std::nullopt;
    const Operations operations = operations_of(*record);
    const Locked<Memory> memory;
    const auto matters = [&](CUgraphNode, const OperationPtr&, const Use& use) {
      return crashes_on(use);
    };
    StaleUse stale = worst_use(*memory, operations, matters);
    // A set node holds only the address, and so survives where that has been reissued.
    if (stale.use == nullptr || (stale.severity == Severity::note && stale.operation->is_set)) {
      return std::nullopt;
    }
    stale.severity = Severity::error;
    finding = finding_of(*memory, record->name(), verb, stale);
  }
  return act_on(call, verb, std::move(*finding));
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

}  // namespace

void validate_graphs(const Steps& all_steps) {
  const Steps steps = all_steps.when(slow_path::graph_names_freed);
  steps.before<check_launch, cuGraphLaunch>();
  steps.before<check_instantiation, cuGraphInstantiate, cuGraphInstantiate_v2,
               cuGraphInstantiateWithFlags, cuGraphInstantiateWithParams>();
  steps.before<check_clone, cuGraphClone>();
  steps.before<check_child, cuGraphAddChildGraphNode>();
}

}  // namespace cuguard::memory
