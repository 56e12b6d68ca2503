#include "runtime/state/registry/record.hpp"

#include <fmt/core.h>
#include <array>

namespace cuguard {

Record* Record::parent_graph() const {
  if (owner == nullptr || kind == Kind::node) return owner;
  return owner->owner;
}

Record& Record::root_graph() {
  Record* top = this;
  while (Record* parent = top->parent_graph()) top = parent;
  return *top;
}

std::string Record::name() const {
  constexpr std::array<const char*, kind_count> kinds{"stream",
                                                      "event",
                                                      "graph",
                                                      "node",
                                                      "executable graph",
                                                      "user object",
                                                      "library",
                                                      "pool",
                                                      "array",
                                                      "mipmapped array",
                                                      "module",
                                                      "function",
                                                      "physical allocation",
                                                      "context"};
  return fmt::format("{} #{}", kinds.at(static_cast<std::size_t>(kind)), number);
}

}  // namespace cuguard
