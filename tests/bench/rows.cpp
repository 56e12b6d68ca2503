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

void busy_stream_cycle(Fixture& f) {
  CUstream stream = f.api.create_stream();
  f.api.launch(stream);
  f.api.destroy(stream);
}

void launch_and_wait(Fixture& f) {
  f.api.launch(f.stream);
  f.api.synchronize(f.stream);
}

template <int place>
void event_cycle_at(Fixture& f) {
  f.api.destroy(f.api.create_event());
  f.last_place = place;
}

// The same call in the same frame, under callers that take turns: the worst for a cache of stacks.
void scattered_event_cycle(Fixture& f) {
  static constexpr auto places = []<int... place>(std::integer_sequence<int, place...>) {
    return std::array{event_cycle_at<place>...};
  }(std::make_integer_sequence<int, 32>{});
  places[(f.last_place + 1) % places.size()](f);
}

void graph_of_nodes(Fixture& f) {
  CUgraph graph = f.api.create_graph();
  CUgraphNode last = nullptr;
  for (int i = 0; i < f.nodes; ++i) last = f.api.add_node(graph, last);
  f.api.destroy(f.api.clone(graph));
  f.api.destroy(f.api.instantiate(graph));
  f.api.destroy(graph);
}

}  // namespace

Fixture::Fixture(Api& route, int graph_nodes)
    : api(route), nodes(graph_nodes), stream(api.create_stream()), event(api.create_event()) {
  CUgraph graph = capture_ten_kernels(api, stream);
  exec = api.instantiate(graph);
  api.destroy(graph);
  api.record(event, stream);
  api.synchronize(stream);
}

Fixture::~Fixture() {
  api.destroy(exec);
  api.destroy(event);
  api.destroy(stream);
}

Row find_row(std::string_view name) {
  static const std::map<std::string_view, Row> rows = {
      {"launch", [](Fixture& f) { f.api.launch(f.stream); }},
      {"launch-and-wait", launch_and_wait},
      {"stream-query", [](Fixture& f) { f.api.query(f.stream); }},
      {"stream-cycle", [](Fixture& f) { f.api.destroy(f.api.create_stream()); }},
      {"busy-stream-cycle", busy_stream_cycle},
      {"event-record", [](Fixture& f) { f.api.record(f.event, f.stream); }},
      {"event-query", [](Fixture& f) { f.api.query(f.event); }},
      {"event-cycle", [](Fixture& f) { f.api.destroy(f.api.create_event()); }},
      {"scattered-event-cycle", scattered_event_cycle},
      {"graph-cycle", [](Fixture& f) { f.api.destroy(f.api.create_graph()); }},
      {"user-object-cycle", [](Fixture& f) { f.api.destroy(f.api.create_user_object()); }},
      {"capture", [](Fixture& f) { f.api.destroy(capture_ten_kernels(f.api, f.stream)); }},
      {"graph-launch", [](Fixture& f) { f.api.launch(f.exec, f.stream); }},
      {"graph-of-nodes", graph_of_nodes},
      {"dlsym", [](Fixture& f) { f.api.look_up_symbol(); }},
      {"get-proc-address", [](Fixture& f) { f.api.look_up_entry_point(); }},
  };
  return rows.at(name);
}

}  // namespace bench
