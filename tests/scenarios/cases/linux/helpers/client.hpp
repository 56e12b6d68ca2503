#pragma once

#include <cuda.h>

// The driver's functions as a library that is linked against the driver has bound them.
struct ClientCalls {
  decltype(&cuDevicePrimaryCtxReset) reset;
  decltype(&cuEventCreate) create_event;
  decltype(&cuEventDestroy) destroy_event;
  decltype(&cuGraphInstantiate) instantiate;
  decltype(&cuUserObjectRetain) retain;
  decltype(&cuGraphRetainUserObject) graph_retain;
  // Calls cuEventQuery, which is bound only then if the library was opened with RTLD_LAZY.
  CUresult (*query)(CUevent);
};
