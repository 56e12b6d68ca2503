#include "tests/bench/rows.hpp"

#include <array>
#include <map>
#include <utility>

namespace bench {
namespace {

CUgraph capture_ten_kernels(Api& api, CUstream stream) {
  api.begin_capture(stream);
  for (int i = 0; i < 10; ++i) api.launch(stream);
  return api.end_capture(stream);
}

void wait_for(Api& api, CUstream waiter, CUstream source) {
  CUevent event = api.create_event();
  api.record(event, source);
  api.wait(waiter, event);
  api.destroy(event);
}

// As a framework captures: it asks before each kernel, and runs half of them on a fork.
void forked_capture(Api& api, Fixture& f) {
  api.begin_capture(f.stream);
  wait_for(api, f.fork, f.stream);
  for (int i = 0; i < 10; ++i) {
    CUstream stream = i % 2 == 0 ? f.stream : f.fork;
    api.query_capture(stream);
    api.launch(stream);
  }
  wait_for(api, f.stream, f.fork);
  api.destroy(api.end_capture(f.stream));
}

void busy_stream_cycle(Api& api, Fixture&) {
  CUstream stream = api.create_stream();
  api.launch(stream);
  api.destroy(stream);
}

void launch_and_wait(Api& api, Fixture& f) {
  api.launch(f.stream);
  api.synchronize(f.stream);
}

template <int place>
void event_cycle_at(Api& api, Fixture& f) {
  api.destroy(api.create_event());
  f.last_place = place;
}

// The same call in the same frame, under callers that take turns: the worst for a cache of stacks.
void scattered_event_cycle(Api& api, Fixture& f) {
  static constexpr auto places = []<int... place>(std::integer_sequence<int, place...>) {
    return std::array{event_cycle_at<place>...};
  }(std::make_integer_sequence<int, 32>{});
  places[(f.last_place + 1) % places.size()](api, f);
}

void graph_of_nodes(Api& api, Fixture& f) {
  CUgraph graph = api.create_graph();
  CUgraphNode last = nullptr;
  for (int i = 0; i < f.nodes; ++i) last = api.add_node(graph, last);
  api.destroy(api.clone(graph));
  api.destroy(api.instantiate(graph));
  api.destroy(graph);
}

}  // namespace

Fixture::Fixture(Api& api, int graph_nodes)
    : owner(api),
      nodes(graph_nodes),
      stream(api.create_stream()),
      fork(api.create_stream()),
      event(api.create_event()) {
  CUgraph graph = capture_ten_kernels(api, stream);
  exec = api.instantiate(graph);
  api.destroy(graph);
  api.record(event, stream);
  api.synchronize(stream);
}

Fixture::~Fixture() {
  owner.destroy(exec);
  owner.destroy(event);
  owner.destroy(fork);
  owner.destroy(stream);
}

Row find_row(std::string_view name) {
  static const std::map<std::string_view, Row> rows = {
      {"launch", [](Api& api, Fixture& f) { api.launch(f.stream); }},
      {"launch-and-wait", launch_and_wait},
      {"stream-query", [](Api& api, Fixture& f) { api.query(f.stream); }},
      {"stream-synchronize", [](Api& api, Fixture& f) { api.synchronize(f.stream); }},
      {"capture-query", [](Api& api, Fixture& f) { api.query_capture(f.stream); }},
      {"forked-capture", forked_capture},
      {"stream-cycle", [](Api& api, Fixture&) { api.destroy(api.create_stream()); }},
      {"busy-stream-cycle", busy_stream_cycle},
      {"event-record", [](Api& api, Fixture& f) { api.record(f.event, f.stream); }},
      {"event-query", [](Api& api, Fixture& f) { api.query(f.event); }},
      {"event-cycle", [](Api& api, Fixture&) { api.destroy(api.create_event()); }},
      {"scattered-event-cycle", scattered_event_cycle},
      {"graph-cycle", [](Api& api, Fixture&) { api.destroy(api.create_graph()); }},
      {"user-object-cycle", [](Api& api, Fixture&) { api.destroy(api.create_user_object()); }},
      {"capture", [](Api& api, Fixture& f) { api.destroy(capture_ten_kernels(api, f.stream)); }},
      {"graph-launch", [](Api& api, Fixture& f) { api.launch(f.exec, f.stream); }},
      {"graph-of-nodes", graph_of_nodes},
      {"memory-cycle", [](Api& api, Fixture&) { api.cycle_memory(); }},
      {"pool-cycle", [](Api& api, Fixture& f) { api.cycle_memory(f.stream); }},
      {"dlsym", [](Api& api, Fixture&) { api.look_up_symbol(); }},
      {"get-proc-address", [](Api& api, Fixture&) { api.look_up_entry_point(); }},
  };
  return rows.at(name);
}

}  // namespace bench
