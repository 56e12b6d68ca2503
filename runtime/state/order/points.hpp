// What the memory check asks of stream order, while slow_path::checking_memory_fully is set. Each
// function takes the model's lock, which may be taken inside another lock but never outside one.
#pragma once

#include <optional>
#include <string>

#include "runtime/driver/cuda.hpp"
#include "runtime/state/order/stream_order.hpp"

namespace cuguard {

// What this thread's call queued: a launch, copy, set, memory operation, or an allocation or free
// in stream order. Read it once call.proceed() has succeeded. It is empty if the stream is captured
// or unknown, or if the call returned only after its work was done.
inline constinit thread_local Point queued_point;

// 0 if the stream is unknown. It may call the driver, so no lock may be held.
StreamId id_of(CUstream stream);
// "stream #7", "the legacy stream"
std::string stream_name(StreamId stream);

// Whether the host has any evidence that the operation has finished.
bool is_finished(Point point);
// Whether what is queued in the stream from now on starts only after the operation has finished.
// Where cuguard cannot tell, the answer is yes.
bool will_follow(StreamId stream, Point point);

// These two wait for all that the point's stream holds now. They call the driver, so no lock may be
// held, and they leave the order as the program made it. Each returns why it did not, or nothing.
std::optional<std::string> make_stream_wait(CUstream waiter, Point point);
// For at most the sync timeout.
std::optional<std::string> make_host_wait(Point point);

}  // namespace cuguard
