// Gets rid of the shells that are no longer needed, with no lock held while the driver is called.
#pragma once

#include <optional>

#include "runtime/registry/registry.hpp"

namespace cuguard {

// For a stream, event or graph that the host does not hold.
CUresult destroy_object(Kind kind, void* handle);

// Takes the first with the lock held, and destroys all when it goes out of scope. So it is declared
// before the lock.
class ExpiredShells {
 public:
  ExpiredShells() = default;
  ~ExpiredShells();
  ExpiredShells(const ExpiredShells&) = delete;
  ExpiredShells& operator=(const ExpiredShells&) = delete;

  void take_from(Shard& shard);
  // After the lock: the driver's result, if the first is an event of that branch.
  std::optional<CUresult> destroy_first_if_in(const Record* branch);

 private:
  CUresult destroy_first();
  static void destroy_rest(Shard& shard);

  Shard* shard_ = nullptr;
  Shell shell_;
  bool has_more_ = false;
  bool holds_flag_ = false;
};

// For a context that can get no new shells. Also waits for those that other threads are destroying.
void destroy_shells_in(Ref context);

}  // namespace cuguard
