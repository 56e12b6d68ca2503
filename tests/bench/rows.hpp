#pragma once

#include <string_view>

#include "tests/bench/api.hpp"

namespace bench {

// The handles that one thread's rows work on.
struct Fixture {
  Fixture(Api& api, int graph_nodes);
  Fixture(const Fixture&) = delete;
  ~Fixture();

  Api& owner;
  int nodes;
  CUstream stream;
  CUstream fork;
  CUevent event;
  CUgraphExec exec;
  int last_place = 0;
};

using Row = void (*)(Api&, Fixture&);

// Throws std::out_of_range for an unknown name.
Row find_row(std::string_view name);

}  // namespace bench
