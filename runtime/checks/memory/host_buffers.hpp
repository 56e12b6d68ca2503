// `full`: host-buffer-overwritten. The pinned source of a queued copy is sampled when the copy is
// queued, and again just before the program gets proof that the copy is done.
#pragma once

#include "runtime/state/memory/memory.hpp"
#include "runtime/state/order/stream_order.hpp"

namespace cuguard::memory {

// What a queued copy of one run of bytes reads, if that may be the host's. Otherwise empty.
os::AddressRange linear_source_of(const Call& call);

// Queued work may write the allocation, so a change to it proves nothing until that work is done.
// Needs Locked<Memory>.
void note_device_write(Resource& allocation, const Access& write);

// Outside the steps of the stream order, since a copy needs its place.
void validate_uploads(const Steps& steps);
// Inside them, so as to look before a proof counts.
void attend_to_proofs(const Steps& steps);

}  // namespace cuguard::memory
