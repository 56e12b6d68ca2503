#include "tests/scenarios/cases/linux/helpers/client.hpp"

extern "C" const ClientCalls client_calls{cuDevicePrimaryCtxReset,
                                          cuEventCreate,
                                          cuEventDestroy,
                                          cuGraphInstantiate,
                                          cuUserObjectRetain,
                                          cuGraphRetainUserObject,
                                          [](CUevent event) { return cuEventQuery(event); }};
