#include "runtime/state/order/stream_order.hpp"

#include <algorithm>

namespace cuguard {
namespace {

bool is_part_of(const OrderedStream& stream, const void* context) {
  return context != nullptr && (stream.context == context || stream.primary_context == context);
}

}  // namespace

OrderedStream& StreamOrder::add(std::unique_ptr<OrderedStream> stream) {
  stream->id = ++last_id_;
  OrderedStream& added = *(streams_[last_id_] = std::move(stream));
  if (added.type == Type::legacy) legacy_streams_[added.context] = &added;
  return added;
}

OrderedStream* StreamOrder::find(StreamId id) const {
  const auto found = streams_.find(id);
  return found != streams_.end() ? found->second.get() : nullptr;
}

void StreamOrder::remove(OrderedStream& stream) {
  on_removal(stream);
  if (stream.type == Type::legacy) legacy_streams_.erase(stream.context);
  pending_host_functions_ -= stream.host_functions.size();
  unproven_.erase(&stream);
  waiting_.erase(&stream);
  streams_.erase(StreamId{stream.id});
}

void StreamOrder::remove_context(const void* context) {
  context_waits_.erase(context);
  for (auto next = streams_.begin(); next != streams_.end();) {
    OrderedStream& stream = *(next++)->second;
    if (stream.context == context) remove(stream);
  }
}

std::uint64_t StreamOrder::add_blind_wait(OrderedStream& stream) {
  stream.last_blind_wait = add_operation(stream);
  if (stream.first_blind_wait == 0) stream.first_blind_wait = stream.last_blind_wait;
  return stream.last_blind_wait;
}

std::uint64_t StreamOrder::add_host_function(OrderedStream& stream) {
  const std::uint64_t number = add_operation(stream);
  stream.host_functions.insert(number);
  ++stream.revision;
  ++pending_host_functions_;
  return number;
}

void StreamOrder::finish_host_function(StreamId id, std::uint64_t number) {
  if (OrderedStream* stream = find(id))
    pending_host_functions_ -= stream->host_functions.erase(number);
}

bool StreamOrder::matters(const Clock::value_type& entry) const {
  const OrderedStream* stream = find(entry.first);
  return stream != nullptr && (stream->proven < entry.second || !stream->host_functions.empty());
}

void StreamOrder::merge(Clock& into, const Clock& from) const {
  for (const auto& entry : from) {
    if (matters(entry)) into[entry.first] = std::max(into[entry.first], entry.second);
  }
  // Only when half of the entries can go, so that the cost is in proportion to `from`.
  if (into.size() > 2 * unproven_.size())
    absl::erase_if(into, [&](const auto& entry) { return !matters(entry); });
}

void StreamOrder::follow(OrderedStream& stream, const Clock& clock) {
  if (clock.empty()) return;
  merge(stream.after, clock);
  if (!stream.after.empty()) waiting_.insert(&stream);
  ++stream.revision;
  count_change(stream);
}

void StreamOrder::make_context_follow(const void* context, const Clock& clock) {
  merge(context_waits_[context], clock);
  for (std::uint64_t& count : changes_) ++count;
}

void StreamOrder::for_each_implicit_wait(const OrderedStream& stream,
                                         absl::FunctionRef<void(const Clock&)> visit) {
  for (const auto& [context, clock] : context_waits_) {
    if (is_part_of(stream, context)) visit(clock);
  }
  if (stream.type == Type::legacy) {
    visit(end_of(stream));
  } else if (stream.type == Type::blocking) {
    const auto found = legacy_streams_.find(stream.context);
    if (found == legacy_streams_.end()) return;
    const OrderedStream& legacy = *found->second;
    visit(legacy.after);
    if (legacy.proven < legacy.issued) visit({{legacy.id, legacy.issued}});
  }
}

[[gnu::noinline]] void StreamOrder::renew_implicit_waits(OrderedStream& stream) {
  for_each_implicit_wait(stream, [&](const Clock& clock) { follow(stream, clock); });
  stream.implicit_waits_added = changes_for(stream);
}

Clock StreamOrder::end_of_all(absl::FunctionRef<bool(const OrderedStream&)> covers) {
  Clock clock;
  for (const OrderedStream* stream : unproven_) {
    if (covers(*stream)) clock[stream->id] = stream->issued;
  }
  // A stream with no work of its own may still be waiting for another's.
  absl::erase_if(waiting_, [&](OrderedStream* stream) {
    if (!covers(*stream)) return false;
    absl::erase_if(stream->after, [&](const auto& entry) { return !matters(entry); });
    for (const auto& [id, count] : stream->after) clock[id] = std::max(clock[id], count);
    return stream->after.empty();
  });
  return clock;
}

[[gnu::noinline]] Clock StreamOrder::end_of(const OrderedStream& stream) {
  if (stream.type == Type::legacy) {
    return end_of_all([&](const OrderedStream& each) {
      return each.type != Type::non_blocking && each.context == stream.context;
    });
  }
  Clock clock = stream.after;
  if (stream.proven < stream.issued) clock[stream.id] = stream.issued;
  return clock;
}

Clock StreamOrder::end_of_context(const void* context) {
  return end_of_all([&](const OrderedStream& each) { return is_part_of(each, context); });
}

Clock StreamOrder::end_of_everything() {
  return end_of_all([](const OrderedStream&) { return true; });
}

Clock StreamOrder::before_next_operation(const OrderedStream& stream) {
  Clock clock = end_of(stream);
  for_each_implicit_wait(stream, [&](const Clock& wait) { merge(clock, wait); });
  return clock;
}

bool StreamOrder::will_follow(const OrderedStream& stream, Point point) {
  const auto includes_point = [&](const Clock& clock) {
    const auto found = clock.find(point.stream);
    return found != clock.end() && found->second >= point.number;
  };
  if (point.stream == stream.id || includes_point(stream.after) || is_finished(point)) return true;
  const Clock clock = before_next_operation(stream);
  return includes_point(clock) || includes_blind_wait(clock);
}

bool StreamOrder::includes_blind_wait(const Clock& clock) const {
  return std::ranges::any_of(clock, [&](const auto& entry) {
    const OrderedStream* stream = find(entry.first);
    return stream != nullptr && stream->first_blind_wait != 0 &&
           stream->first_blind_wait <= entry.second;
  });
}

void StreamOrder::finish(const Clock& clock) {
  for (const auto& [id, count] : clock) {
    if (OrderedStream* stream = find(id)) finish(*stream, count);
  }
}

void StreamOrder::finish(OrderedStream& stream, std::uint64_t count) {
  stream.finished = std::max(stream.finished, count);
  if (stream.first_blind_wait == 0 || count < stream.first_blind_wait) return;
  if (count >= stream.last_blind_wait) stream.last_blind_wait = 0;
  stream.first_blind_wait = stream.last_blind_wait != 0 ? count + 1 : 0;
  // Any other stream may have released the wait, with the last of its operations.
  for (OrderedStream* other : unproven_) {
    if (other == &stream) continue;
    other->finished = other->issued;
    other->first_blind_wait = other->last_blind_wait = 0;
  }
}

bool StreamOrder::is_finished(Point point) const {
  const OrderedStream* stream = find(point.stream);
  return stream == nullptr || stream->finished >= point.number;
}

void StreamOrder::prove(const Clock& clock) {
  for (const auto& [id, count] : clock) prove(id, count);
}

void StreamOrder::prove(StreamId id, std::uint64_t count) {
  OrderedStream* stream = find(id);
  if (stream == nullptr || stream->proven >= count) return;
  finish(*stream, count);
  stream->proven = count;
  if (stream->proven == stream->issued) unproven_.erase(stream);
  on_proof(*stream);
}

bool StreamOrder::is_proven(const Clock& clock) const {
  return std::ranges::all_of(clock, [&](const auto& entry) {
    const OrderedStream* stream = find(entry.first);
    return stream == nullptr || stream->proven >= entry.second;
  });
}

bool StreamOrder::includes_pending_host_function(const Clock& clock) const {
  return std::ranges::any_of(clock, [&](const auto& entry) {
    const OrderedStream* stream = find(entry.first);
    return stream != nullptr && !stream->host_functions.empty() &&
           *stream->host_functions.begin() <= entry.second;
  });
}

}  // namespace cuguard
