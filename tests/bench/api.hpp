// The calls that the benchmark times, so that each row is written once for the driver API and the
// runtime API. A call that fails ends the process: its time would mean nothing.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call) bench::check(static_cast<int>(call), #call)

namespace bench {

inline void check(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s failed with %d\n", call, status);
  std::_Exit(1);
}

class Api {
 public:
  virtual ~Api() = default;

  virtual void bind_thread() = 0;
  virtual void synchronize() = 0;
  virtual void launch(CUstream) = 0;

  virtual CUstream create_stream() = 0;
  virtual void query(CUstream) = 0;
  virtual void synchronize(CUstream) = 0;
  virtual void query_capture(CUstream) = 0;
  virtual void wait(CUstream, CUevent) = 0;
  virtual void destroy(CUstream) = 0;

  virtual CUevent create_event() = 0;
  virtual void record(CUevent, CUstream) = 0;
  virtual void query(CUevent) = 0;
  virtual void destroy(CUevent) = 0;

  virtual CUgraph create_graph() = 0;
  virtual CUgraphNode add_node(CUgraph, CUgraphNode after) = 0;
  virtual CUgraph clone(CUgraph) = 0;
  virtual void begin_capture(CUstream) = 0;
  virtual CUgraph end_capture(CUstream) = 0;
  virtual void destroy(CUgraph) = 0;

  virtual CUgraphExec instantiate(CUgraph) = 0;
  virtual void launch(CUgraphExec, CUstream) = 0;
  virtual void destroy(CUgraphExec) = 0;

  virtual CUuserObject create_user_object() = 0;
  virtual void destroy(CUuserObject) = 0;

  // Each allocates 1 KiB and frees it.
  virtual void cycle_memory() = 0;
  virtual void cycle_memory(CUstream) = 0;

  // Lookups of a name that cuguard does not hook.
  virtual void look_up_symbol() = 0;
  virtual void look_up_entry_point() = 0;
};

struct Routes {
  Api* ordinary;
  // The same calls made past anything preloaded, or null. Timing both in one process shows
  // differences far smaller than those between two processes.
  Api* direct;
};

Routes open_routes();

}  // namespace bench
