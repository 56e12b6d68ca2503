// The linker sends every use of dl_iterate_phdr in this library through loader_list.cpp.
#pragma once

namespace cuguard::os {

// glibc does not reset the lock on its list of modules in a forked child, which would then hang at
// its first exception or stack trace. So fork waits while any thread has one of these.
class LoaderListUse {
 public:
  LoaderListUse();
  ~LoaderListUse();
  LoaderListUse(const LoaderListUse&) = delete;
  LoaderListUse& operator=(const LoaderListUse&) = delete;
};

// While set, this thread is told of a single nameless module at address 0. libbacktrace reads its
// "executable" and every loaded module at once, and never frees them; told this, it reads just the
// file that it was given, and takes offsets into it.
extern constinit thread_local bool list_one_module;

}  // namespace cuguard::os
