// User objects belong to nobody. The host and graphs hold references to them, and the driver runs
// the destructor, on a thread of its choosing, when the last reference goes.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::handlers {

CUresult create_user_object(Call& call, CUuserObject* object, void*& data, CUhostFn& destructor,
                            unsigned references);
CUresult retain_user_object(Call& call, CUuserObject object, unsigned count);
CUresult release_user_object(Call& call, CUuserObject object, unsigned count);
CUresult graph_retains_user_object(Call& call, CUgraph graph, CUuserObject object, unsigned count,
                                   unsigned flags);
CUresult graph_releases_user_object(Call& call, CUgraph graph, CUuserObject object, unsigned count);

}  // namespace cuguard::handlers
