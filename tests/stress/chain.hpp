// Graphs whose nodes run one after another, each with a model of what it names and does.
#pragma once

#include "tests/stress/resources.hpp"

namespace stress {

struct Work;
using Chain = std::vector<Work>;

struct Work {
  CUgraphNodeType type;
  Resource* target = nullptr;  // the memory that it writes, or its event
  Resource* source = nullptr;  // the memory that it reads, or its code
  Passing passing = Passing::separately;
  std::uint32_t value = 0;  // of a set
  Chain inner;              // a child graph, or the body of a condition that holds
  bool captured = false;
  bool enabled = true;
  CUgraphNode node{};
};

// Gives each work its node, except inside a child graph, which is copied.
CUgraph build_graph(Program& p, Chain& chain, CUstream stream);
// These give the work's node its present parameters.
void set_in_graph(Program& p, Work& work, CUstream stream);
void set_in_exec(Program& p, CUgraphExec exec, Work& work, CUstream stream);

// What the work names, also when it is disabled.
std::vector<Resource*> resources_of(const Work& work);
// Changes the resources' values as a launch does.
void run_model(const Chain& chain);

}  // namespace stress
