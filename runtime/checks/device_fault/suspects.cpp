#include "runtime/checks/device_fault/suspects.hpp"

#include <algorithm>
#include <map>

#include "runtime/state/contexts.hpp"
#include "runtime/state/order/stream_order.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::device_fault {
namespace {

void* as_handle(std::uintptr_t word) { return reinterpret_cast<void*>(word); }

bool is_legacy(const Entry& entry) { return as_handle(entry.stream) == CU_STREAM_LEGACY; }
bool is_per_thread(const Entry& entry) { return entry.stream % 2 == 1 && !is_legacy(entry); }

class Replay {
 public:
  // The point of the entry's work, if it is work.
  Point play(const Entry& entry) {
    if (entry.action <= Action::take_risk) return add_work(entry);
    if (entry.action == Action::prove_event) {
      order_.prove(events_[entry.subject]);
    } else if (entry.action == Action::prove_context) {
      order_.prove(order_.end_of_context(entry.context));
    } else if (entry.action == Action::prove_stream) {
      order_.prove(order_.end_of(stream_of(entry)));
    } else if (entry.action == Action::record_event) {
      events_[entry.subject] = order_.before_next_operation(stream_of(entry));
    } else {
      order_.follow(stream_of(entry), events_[entry.subject]);
    }
    return {};
  }

  bool is_suspect(Point point) const { return !order_.is_finished(point); }
  CUcontext context_of(Point point) const {
    return static_cast<CUcontext>(order_.find(point.stream)->context);
  }

 private:
  Point add_work(const Entry& entry) {
    OrderedStream& stream = stream_of(entry);
    const Point point{stream.id, order_.add_operation(stream)};
    if (entry.action <= Action::launch_graph && slow_path::is_on(slow_path::launches_block))
      order_.prove(order_.end_of(stream));
    return point;
  }

  OrderedStream& stream_of(const Entry& entry) {
    OrderedStream*& known = streams_[{entry.stream, entry.context}];
    if (known != nullptr) return *known;
    using Type = OrderedStream::Type;
    auto stream = std::make_unique<OrderedStream>();
    stream->type = is_legacy(entry) ? Type::legacy : Type::blocking;
    stream->context = entry.context;
    const Registry registry(Kind::stream, as_handle(entry.stream));
    if (const Record* record = registry.find(Kind::stream, as_handle(entry.stream))) {
      const auto* state = std::get_if<StreamState>(&record->state);
      if (state == nullptr || !state->blocking) stream->type = Type::non_blocking;
      stream->context = record->context;
    }
    // A stream that is no longer known must still end with a context, or it stays a suspect.
    if (stream->context == nullptr) stream->context = current_context_;
    return *(known = &order_.add(std::move(stream)));
  }

  CUcontext current_context_ = driver::current_context();
  StreamOrder order_;
  std::map<std::pair<StreamKey, CUcontext>, OrderedStream*> streams_;
  std::map<std::uintptr_t, Clock> events_;
};

std::string name_in_registry(Kind kind, std::uintptr_t handle, const char* unknown) {
  const Registry registry(kind, as_handle(handle));
  const Record* record = registry.find(kind, as_handle(handle));
  return record != nullptr ? record->name() : unknown;
}

}  // namespace

std::optional<CUdevice> device_of(CUcontext context) {
  const std::optional<Context> found = find_context(context);
  return found ? std::optional(found->device) : std::nullopt;
}

Suspects find_suspects(std::optional<CUdevice> device, std::uint64_t since) {
  struct Line {
    Entry entry;
    bool follows_lost_work;
    std::size_t position;  // among entries with one stamp, a thread's keep their order
    Point point;
  };
  std::vector<Line> lines;
  for (const Journal* journal : Journal::all()) {
    bool follows_lost_work = journal->has_lost_entries();
    for (const Entry& entry : journal->entries()) {
      lines.push_back({entry, follows_lost_work, lines.size()});
      follows_lost_work &= entry.action > Action::take_risk;
    }
  }
  std::ranges::sort(lines, {},
                    [](const Line& line) { return std::pair(line.entry.stamp, line.position); });
  Replay replay;
  for (Line& line : lines) line.point = replay.play(line.entry);
  Suspects suspects;
  for (const Line& line : lines) {
    if (!replay.is_suspect(line.point) || line.entry.stamp < since) continue;
    if (device && device_of(replay.context_of(line.point)).value_or(*device) != *device) continue;
    suspects.work.push_back(line.entry);
    suspects.may_be_more |= line.follows_lost_work;
  }
  return suspects;
}

std::string name_of_stream(const Entry& entry) {
  if (is_legacy(entry)) return stream_name(CU_STREAM_LEGACY, 0);
  if (is_per_thread(entry)) return stream_name(CU_STREAM_PER_THREAD, 0);
  return name_in_registry(Kind::stream, entry.stream, "an unknown stream");
}

std::string name_of_launch(const Entry& entry) {
  if (entry.action == Action::transfer) return "a copy or set";
  if (entry.action == Action::launch_graph)
    return name_in_registry(Kind::executable, entry.subject, "an executable graph");
  return short_name_of(static_cast<KernelName>(entry.subject));
}

}  // namespace cuguard::device_fault
