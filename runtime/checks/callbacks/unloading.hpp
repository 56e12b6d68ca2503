// Keeps callbacks out of a library that is being closed, without changing when it is closed.
//
// The loader runs the destructors of every library that a dlclose drops, and then unmaps them all.
// A library's callbacks stay welcome through its own destructors, which may wait for them. After
// that they are held back, except while the closing thread is known to be busy elsewhere.
#pragma once

#include <vector>

#include "runtime/checks/callbacks/code_sources.hpp"

namespace cuguard::callbacks {

// Brackets one dlclose.
class Unloading {
 public:
  Unloading();
  ~Unloading();
  Unloading(const Unloading&) = delete;
  Unloading& operator=(const Unloading&) = delete;

  // This thread's, or null.
  static Unloading* current();

  // The destructors of the module at `address` have run. Follow it with hold_callbacks().
  void note_finalized(const void* address);
  // Nothing can be unmapped between these two, which may nest.
  void allow_callbacks();
  void hold_callbacks();
  // For a loader that unmaps each library as soon as it is finalized. Call it once they are held.
  void note_unmapped();

  bool includes(const CodeSource& source) const;

 private:
  bool outermost_ = false;
  int allowances_ = 0;
  CallSite closed_;
  std::vector<CodeSource*> leaving_;
};

// The closing thread may itself still call into a library that is leaving.
bool is_being_closed_here(const CodeSource& source);

// Waits while `source` is leaving, and says whether its callbacks are welcome again.
bool wait_for_reprieve(const CodeSource& source);

}  // namespace cuguard::callbacks
