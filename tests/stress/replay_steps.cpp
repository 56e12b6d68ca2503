// One executable graph's life: it is replayed and updated while the things that it names come and
// go. After each launch, all live memory must hold what the model says.
#include <algorithm>

#include "tests/stress/chain.hpp"

namespace stress {
namespace {

constexpr Kind device_kinds[] = {Kind::small, Kind::small, Kind::large, Kind::pooled, Kind::mapped};
constexpr Kind host_kinds[] = {Kind::pinned, Kind::registered};
constexpr Kind code_kinds[] = {Kind::module, Kind::library};
constexpr CUgraphNodeType plain_types[] = {
    CU_GRAPH_NODE_TYPE_KERNEL,       CU_GRAPH_NODE_TYPE_KERNEL,    CU_GRAPH_NODE_TYPE_MEMCPY,
    CU_GRAPH_NODE_TYPE_MEMCPY,       CU_GRAPH_NODE_TYPE_MEMSET,    CU_GRAPH_NODE_TYPE_MEMSET,
    CU_GRAPH_NODE_TYPE_EVENT_RECORD, CU_GRAPH_NODE_TYPE_WAIT_EVENT};

bool is_sound(const Work& work) {
  return std::ranges::all_of(resources_of(work), &Resource::alive);
}

bool names(const Work& work, const Resource* resource) {
  return std::ranges::count(resources_of(work), resource) > 0;
}

bool can_be_disabled(const Work& work) {
  return work.type == CU_GRAPH_NODE_TYPE_KERNEL || work.type == CU_GRAPH_NODE_TYPE_MEMCPY ||
         work.type == CU_GRAPH_NODE_TYPE_MEMSET;
}

bool is_conditional(const Work& work) { return work.type == CU_GRAPH_NODE_TYPE_CONDITIONAL; }

class Replay {
 public:
  explicit Replay(Program& program) : p(program), stream_(some_stream(p)) {
    for (unsigned count = 1 + p.below(4); count > 0; --count) chain_.push_back(new_work(0));
    if (p.one_in(6)) {
      chain_.push_back({.type = CU_GRAPH_NODE_TYPE_CONDITIONAL,
                        .inner = {new_plain_work(CU_GRAPH_NODE_TYPE_KERNEL)}});
    }
  }

  // Adds work that alone names the resource, and gives that resource.
  Resource& add_work_that_names(CUgraphNodeType type, Kind kind) {
    Resource& named = resources_.emplace_back(make_resource(p, kind, stream_));
    spared_ = &named;
    Work work = new_plain_work(type);
    const bool reads = type == CU_GRAPH_NODE_TYPE_MEMCPY && p.one_in(2);
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY) work.source = work.target = &some(Kind::small);
    (named.is_code() || reads ? work.source : work.target) = &named;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && p.one_in(6)) {
      work = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL, .inner = {work}};
    } else {
      while (p.one_in(3)) work = {.type = CU_GRAPH_NODE_TYPE_GRAPH, .inner = {work}};
    }
    chain_.push_back(work);
    return named;
  }

  void build() {
    graph_ = build_graph(p, chain_, stream_);
    Work& changed = p.pick(chain_);
    if (p.one_in(3) && !is_conditional(changed)) {
      rename(changed);
      set_in_graph(p, changed, stream_);
    }
    if (p.one_in(3) && !has_conditional()) replace_graph_with_clone();
  }

  void instantiate(CUresult result = CUDA_SUCCESS) {
    EXPECT(result, cuGraphInstantiateWithFlags(&exec_, graph_, 0));
    if (result != CUDA_SUCCESS) exec_ = nullptr;
  }

  void take_legal_steps() {
    for (unsigned steps = p.below(12); steps > 0; --steps) {
      p.one_of({[&] { launch_legally(); }, [&] { launch_legally(); }, [&] { free_something(); },
                [&] { update_node(p.pick(chain_)); }, [&] { update_whole(); },
                [&] { switch_node(p.pick(chain_)); }, [&] { sleep_and_wake(); }});
    }
    repair();
    for (Resource& code : resources_) {
      const auto runs_it = [&](const Work& work) { return names(work, &code); };
      if (code.is_code() && std::ranges::none_of(chain_, runs_it)) destroy(code);
    }
  }

  // Leaves a newcomer, which the bare driver would put at the dead address.
  void destroy_and_replace(Resource& resource) {
    destroy(resource);
    if (resource.kind != Kind::mapped && resource.kind != Kind::registered) {
      resources_.push_back(make_resource(p, resource.kind, stream_));
    }
  }

  void launch(CUresult result = CUDA_SUCCESS) {
    EXPECT(result, cuGraphLaunch(exec_, stream_));
    if (result == CUDA_SUCCESS) run_model(chain_);
    for (const Resource& memory : resources_) {
      if (!memory.alive || !memory.is_memory()) continue;
      std::uint32_t found = 0;
      OK(cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(&found), memory.word, sizeof found, stream_));
      OK(cuStreamSynchronize(stream_));
      require(found == memory.value, "a replay changes what it names, and nothing else");
      p.note(found);
    }
  }

  void finish() {
    const bool graphs_first = p.one_in(2);
    if (graphs_first) destroy_graphs();
    for (Resource& resource : resources_) {
      if (resource.alive) destroy(resource);
    }
    if (!graphs_first) destroy_graphs();
    OK(cuStreamSynchronize(stream_));
  }

 private:
  Resource& some(Kind kind) {
    for (Resource& each : resources_) {
      if (each.alive && each.kind == kind && &each != spared_ && !p.one_in(3)) return each;
    }
    return resources_.emplace_back(make_resource(p, kind, stream_));
  }

  Work new_plain_work(CUgraphNodeType type) {
    Work work{.type = type, .value = p.below(1000), .captured = !p.one_in(3)};
    const bool of_event = !can_be_disabled(work);
    work.target = &some(of_event ? Kind::event : p.pick(device_kinds));
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
      if (p.one_in(4)) work.target = &some(p.pick(host_kinds));
      work.source = &some(p.pick(code_kinds));
      work.passing = static_cast<Passing>(p.below(3));
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
      work.source = &some(p.one_in(2) ? p.pick(host_kinds) : p.pick(device_kinds));
      if (p.one_in(2)) std::swap(work.source, work.target);
    }
    return work;
  }

  Work new_work(int depth) {
    if (depth == 2 || !p.one_in(5)) return new_plain_work(p.pick(plain_types));
    return {.type = CU_GRAPH_NODE_TYPE_GRAPH, .inner = {new_work(depth + 1), new_work(depth + 1)}};
  }

  // An update may not move a copy or a set to another kind of memory.
  void rename(Work& work) {
    for (Resource** named : {&work.target, &work.source}) {
      if (*named && *named != spared_) *named = &some((*named)->kind);
    }
    for (Work& inner : work.inner) rename(inner);
  }

  bool has_conditional() const { return std::ranges::any_of(chain_, is_conditional); }

  void replace_graph_with_clone() {
    CUgraph clone;
    OK(cuGraphClone(&clone, graph_));
    for (Work& work : chain_) {
      CUgraphNode original = work.node;
      OK(cuGraphNodeFindInClone(&work.node, original, clone));
    }
    OK(cuGraphDestroy(graph_));
    graph_ = clone;
  }

  void update_node(Work& work) {
    if (is_conditional(work)) return;
    rename(work);
    set_in_exec(p, exec_, work, stream_);
  }

  void update_whole() {
    if (has_conditional()) return;
    for (Work& work : chain_) rename(work);
    Chain fresh = chain_;  // The executable graph goes on knowing its first graph's nodes.
    CUgraph graph = build_graph(p, fresh, stream_);
    CUgraphExecUpdateResultInfo outcome;
    OK(cuGraphExecUpdate(exec_, graph, &outcome));
    OK(cuGraphDestroy(graph));
  }

  void switch_node(Work& work) {
    if (!can_be_disabled(work) || (!work.enabled && !is_sound(work))) return;
    if (names(work, spared_)) return;
    work.enabled = !work.enabled;
    OK(cuGraphNodeSetEnabled(exec_, work.node, work.enabled));
  }

  void repair() {
    for (Work& work : chain_) {
      while (work.enabled && !is_sound(work)) {
        p.one_of({[&] { update_node(work); }, [&] { update_whole(); }, [&] { switch_node(work); }});
      }
    }
  }

  void launch_legally() {
    repair();
    launch();
  }

  void destroy(Resource& resource) {
    OK(cuStreamSynchronize(stream_));
    destroy_resource(p, resource, stream_);
  }

  // What a conditional body names stays, since no update here reaches it. So does a node's event,
  // and all code until the last update: the driver reads the old ones when it updates a node.
  void free_something() {
    Resource& doomed = p.pick(resources_);
    const bool needed = std::ranges::any_of(chain_, [&](const Work& work) {
      return (is_conditional(work) || doomed.kind == Kind::event) && names(work, &doomed);
    });
    if (doomed.alive && !needed && !doomed.is_code() && &doomed != spared_) destroy(doomed);
  }

  void sleep_and_wake() {
    OK(cuStreamSynchronize(stream_));
    for (Resource& memory : resources_) {
      if (memory.alive && memory.kind == Kind::mapped) map_again(p, memory, stream_);
    }
  }

  void destroy_graphs() {
    if (exec_) OK(cuGraphExecDestroy(exec_));
    OK(cuGraphDestroy(graph_));
  }

  Program& p;
  CUstream stream_;
  std::deque<Resource> resources_;
  const Resource* spared_ = nullptr;  // by the legal steps, for the mistake to free
  Chain chain_;
  CUgraph graph_{};
  CUgraphExec exec_{};
};

void replay_legally(Program& p) {
  Replay replay(p);
  replay.build();
  replay.instantiate();
  replay.take_legal_steps();
  replay.launch();
  replay.finish();
}

// A refusal is the result of the launch, or of the instantiation if the loss came before that.
void replay_after_loss(Program& p, CUgraphNodeType type, Kind kind, CUresult refusal) {
  Replay replay(p);
  Resource& doomed = replay.add_work_that_names(type, kind);
  replay.build();
  // The driver instantiates the others, whose nodes may yet be updated.
  const bool stops_instantiation =
      refusal != CUDA_SUCCESS && kind != Kind::pooled && kind != Kind::mapped;
  if (stops_instantiation && p.one_in(4)) {
    replay.destroy_and_replace(doomed);
    replay.instantiate(refusal);
  } else {
    replay.instantiate();
    replay.take_legal_steps();
    replay.destroy_and_replace(doomed);
    replay.launch(refusal);
  }
  replay.finish();
}

}  // namespace

void replay_copy_of_freed_memory(Program& p) {
  const Kind kind = p.one_in(3) ? p.pick(host_kinds) : p.pick(device_kinds);
  replay_after_loss(p, CU_GRAPH_NODE_TYPE_MEMCPY, kind, CUDA_ERROR_INVALID_VALUE);
}

void replay_set_of_freed_memory(Program& p) {
  replay_after_loss(p, CU_GRAPH_NODE_TYPE_MEMSET, p.pick(device_kinds), CUDA_ERROR_INVALID_VALUE);
}

// The launch goes ahead, so the block is a small one, which stays mapped while it is held back.
void replay_kernel_on_freed_memory(Program& p) {
  replay_after_loss(p, CU_GRAPH_NODE_TYPE_KERNEL, Kind::small, CUDA_SUCCESS);
}

void replay_unloaded_code(Program& p) {
  replay_after_loss(p, CU_GRAPH_NODE_TYPE_KERNEL, p.pick(code_kinds), CUDA_ERROR_INVALID_VALUE);
}

void replay_destroyed_event(Program& p) {
  const auto type = p.one_in(2) ? CU_GRAPH_NODE_TYPE_EVENT_RECORD : CU_GRAPH_NODE_TYPE_WAIT_EVENT;
  replay_after_loss(p, type, Kind::event, CUDA_ERROR_INVALID_VALUE);
}

std::span<const Step> replay_steps() {
  static constexpr Step steps[] = {{replay_legally, 1, Company::none}};
  return steps;
}

}  // namespace stress
