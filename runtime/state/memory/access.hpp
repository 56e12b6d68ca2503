// One use of memory by work that has been queued.
#pragma once

#include <string>
#include <vector>

#include "runtime/stacks/call_site.hpp"
#include "runtime/state/order/stream_order.hpp"

namespace cuguard {

class Call;
struct ArgumentWord;
struct Kernel;

// How work names an address.
struct Operand {
  const char* call = "";
  // Both are null for a buffer that is certain to be used, as a copy's is.
  const Kernel* kernel = nullptr;
  const ArgumentWord* word = nullptr;

  bool is_certain() const { return word == nullptr; }
  // Needs Locked<Memory>.
  bool is_rubbish() const;
  // "argument 3 of fill", "a buffer of cuMemcpyAsync"
  std::string describe() const;
};

// How many bytes of each of its buffers a copy or set is sure to touch.
std::size_t least_size(const Call& call);

struct Access {
  Point point;
  CallSite site;
  Operand operand;
};

// The last on each stream.
using Accesses = std::vector<Access>;
void add_access(Accesses& accesses, const Access& access);

}  // namespace cuguard
