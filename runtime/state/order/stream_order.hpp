// The order among the operations of streams, and how much of it the host has proof is done.
// It takes no lock and never calls the driver.
//
// Work is *proven* by the calls that count as synchronizing on a limited device. It is *finished*
// on any evidence, such as a cuMemFree that waited for it. What is proven is finished.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>
#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace cuguard {

// Never reused, unlike a stream's address.
using StreamId = std::uint64_t;

// One operation. The empty point stands for none, and counts as finished.
struct Point {
  StreamId stream = 0;
  std::uint64_t number = 0;

  explicit operator bool() const { return stream != 0; }
  bool operator==(const Point&) const = default;
};

// A place in the program's order: for each stream, how many of its operations come before it.
// What is proven may be left out.
using Clock = absl::btree_map<StreamId, std::uint64_t>;

// One stream's operations, numbered from 1. A check may derive from it to keep more.
struct OrderedStream {
  // The legacy stream waits for the blocking streams of its context, and they wait for it.
  enum class Type : std::uint8_t { legacy, blocking, non_blocking };

  virtual ~OrderedStream() = default;

  Type type = Type::blocking;
  void* context = nullptr;
  void* primary_context = nullptr;  // if `context` is a green one

  // Only StreamOrder changes the rest.
  StreamId id = 0;
  std::uint64_t issued = 0;
  std::uint64_t finished = 0;
  std::uint64_t proven = 0;
  // Its unfinished blind waits lie between these two operations. Both are 0 if it has none.
  std::uint64_t first_blind_wait = 0;
  std::uint64_t last_blind_wait = 0;
  std::uint64_t implicit_waits_added = 0;         // the count of changes that `after` reflects
  Clock after;                                    // what its next operation follows
  absl::btree_set<std::uint64_t> host_functions;  // not finished
  std::uint64_t revision = 0;  // grows when `after` or `host_functions` may have grown
};

class StreamOrder {
 public:
  virtual ~StreamOrder() = default;

  OrderedStream& add(std::unique_ptr<OrderedStream> stream);
  OrderedStream* find(StreamId id) const;
  // Its operations count as proven from here on.
  void remove(OrderedStream& stream);
  void remove_context(const void* context);

  // Each returns the operation's number.
  std::uint64_t add_operation(OrderedStream& stream) {
    add_implicit_waits(stream);
    if (stream.proven == stream.issued) unproven_.insert(&stream);
    count_change(stream);
    return ++stream.issued;
  }
  std::uint64_t add_host_function(OrderedStream& stream);
  // A wait for a value or a semaphore, which any work may release, even work that is queued later.
  std::uint64_t add_blind_wait(OrderedStream& stream);
  void finish_host_function(StreamId id, std::uint64_t number);

  // Adds the waits that anything queued in the stream has: for the legacy stream or the blocking
  // ones, and those of make_context_follow.
  void add_implicit_waits(OrderedStream& stream) {
    if (stream.implicit_waits_added != changes_for(stream)) renew_implicit_waits(stream);
  }
  // cuStreamWaitEvent and cuCtxWaitEvent. A primary context includes its green contexts.
  void follow(OrderedStream& stream, const Clock& clock);
  void make_context_follow(const void* context, const Clock& clock);

  // Everything that is done when the stream, or the context, is.
  Clock end_of(const OrderedStream& stream);
  Clock end_of_context(const void* context);
  Clock end_of_everything();
  // The stream's end together with its implicit waits.
  Clock before_next_operation(const OrderedStream& stream);

  // Whether the stream's next operation cannot start until `point` has finished. Behind a blind
  // wait that is taken to hold for every point.
  bool will_follow(const OrderedStream& stream, Point point);
  bool includes_blind_wait(const Clock& clock) const;
  void finish(const Clock& clock);
  bool is_finished(Point point) const;

  void prove(const Clock& clock);
  void prove(StreamId id, std::uint64_t count);
  bool is_proven(const Clock& clock) const;
  const absl::btree_set<OrderedStream*>& unproven() const { return unproven_; }

  bool has_pending_host_functions() const { return pending_host_functions_ != 0; }
  bool includes_pending_host_function(const Clock& clock) const;

 protected:
  // More of the stream's operations have been proven. This may remove the stream.
  virtual void on_proof(OrderedStream&) {}
  virtual void on_removal(OrderedStream&) {}

 private:
  using Type = OrderedStream::Type;

  // A stream's implicit waits need renewing only after a change to a stream of the other type.
  std::uint64_t& changes_for(const OrderedStream& stream) { return changes_for(stream.type); }
  std::uint64_t& changes_for(Type type) { return changes_[static_cast<std::size_t>(type)]; }
  void count_change(const OrderedStream& stream) {
    if (stream.type == Type::legacy) ++changes_for(Type::blocking);
    if (stream.type == Type::blocking) ++changes_for(Type::legacy);
  }
  void for_each_implicit_wait(const OrderedStream& stream,
                              absl::FunctionRef<void(const Clock&)> visit);
  void renew_implicit_waits(OrderedStream& stream);
  void finish(OrderedStream& stream, std::uint64_t count);
  bool matters(const Clock::value_type& entry) const;
  void merge(Clock& into, const Clock& from) const;
  Clock end_of_all(absl::FunctionRef<bool(const OrderedStream&)> covers);

  std::unordered_map<StreamId, std::unique_ptr<OrderedStream>> streams_;
  absl::btree_map<const void*, OrderedStream*> legacy_streams_;  // by context
  absl::btree_map<const void*, Clock> context_waits_;
  absl::btree_set<OrderedStream*> unproven_;
  absl::btree_set<OrderedStream*> waiting_;        // whose `after` is not empty
  std::array<std::uint64_t, 3> changes_{1, 1, 1};  // by the type of the stream that waits
  StreamId last_id_ = 0;
  std::size_t pending_host_functions_ = 0;
};

}  // namespace cuguard
