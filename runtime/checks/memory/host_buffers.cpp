#include "runtime/checks/memory/host_buffers.hpp"

#include <fmt/core.h>
#include <cstring>

#include "runtime/base/word_hash.hpp"
#include "runtime/report/report.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/order/points.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::memory {
namespace {

struct Upload {
  const Resource* allocation;  // only compared
  os::AddressRange source;
  std::uint64_t sample;
  Point point;
  CallSite site;
  const char* call;
};

struct Uploads {
  static constexpr std::size_t most = 64;

  std::vector<Upload> pending;  // oldest first
  Accesses graph_launches;      // in a process with callbacks, where they may have host nodes

  void drop_if(auto drops) {
    std::erase_if(pending, drops);
    slow_path::set(slow_path::watching_uploads, !pending.empty());
  }
};

// A hash of a small buffer, or of 32 pieces spread evenly over a large one, both ends included.
std::uint64_t sample_of(os::AddressRange range) {
  constexpr std::size_t most_pieces = 32;
  std::array<std::uint64_t, 8> piece{};
  const std::size_t size = range.end - range.begin;
  const std::size_t piece_size = std::min(size, sizeof piece);
  const std::size_t pieces = std::min(most_pieces, (size + piece_size - 1) / piece_size);
  WordHash hash;
  for (std::size_t index = 0; index < pieces; ++index) {
    const std::size_t offset = pieces == 1 ? 0 : (size - piece_size) * index / (pieces - 1);
    std::memcpy(piece.data(), reinterpret_cast<const void*>(range.begin + offset), piece_size);
    for (std::size_t word = 0; word < piece.size(); word += 2)
      hash.add(piece[word], piece[word + 1]);
  }
  return hash.value();
}

// Looks at the uploads that `selects`, and keeps those that are unchanged if `keeps`.
void check_uploads(const Call& call, bool keeps, absl::FunctionRef<bool(const Upload&)> selects) {
  std::vector<Upload> changed;
  Locked<Uploads>()->drop_if([&](const Upload& upload) {
    if (!selects(upload)) return false;
    if (is_finished(upload.point)) return true;
    if (sample_of(upload.source) == upload.sample) return !keeps;
    // Another thread may have got its proof just now, and then written.
    if (!is_finished(upload.point)) changed.push_back(upload);
    return true;
  });
  for (const Upload& upload : changed) {
    report({Check::host_buffer_overwritten,
            fmt::format("the source of {} on {} changed before the copy was known to be done",
                        upload.call, stream_name(upload.point.stream)),
            "the copy may have read the new contents",
            {{"copied", upload.site},
             {fmt::format("noticed in {}", call.entry.name), CallSite::now()}}});
  }
}

// Behind a host function or a wait for a value, the host may fill the source later on purpose.
bool some_stream_waits_for_host() {
  const Locked<DeviceModel> model;
  Timelines& timelines = model->timelines;
  return timelines.has_pending_host_functions() ||
         std::ranges::any_of(timelines.unproven(), &OrderedStream::last_blind_wait);
}

bool are_finished(const Accesses& accesses) {
  return std::ranges::all_of(accesses, is_finished, &Access::point);
}

void watch_upload(Call& call) {
  const os::AddressRange source = linear_source_of(call);
  const Point point = queued_point;
  const ResourcePtr allocation = Locked<Memory>()->live_allocation_at(source.begin);
  if (!point || allocation == nullptr || !allocation->is_host_memory() ||
      !allocation->range.contains(source.end - 1) || some_stream_waits_for_host()) {
    return;
  }
  check_uploads(call, true, [&](const Upload& each) { return each.source.begin == source.begin; });
  const CallSite& site = call.site();
  const Locked<Memory> memory;
  const Locked<Uploads> uploads;
  if (!are_finished(allocation->device_writes) || !are_finished(uploads->graph_launches)) return;
  if (uploads->pending.size() == Uploads::most) uploads->pending.erase(uploads->pending.begin());
  uploads->pending.push_back(
      {allocation.get(), source, sample_of(source), point, site, call.entry.name});
  slow_path::set(slow_path::watching_uploads, true);
}

CUresult check_at_proof(Call& call) {
  const Clock proof = work_asked_about(call);
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) return result;
  check_uploads(call, false, [&](const Upload& upload) {
    const auto proven = proof.find(upload.point.stream);
    return proven != proof.end() && proven->second >= upload.point.number;
  });
  return result;
}

void check_before_blocking(Call& call) {
  // A source must not be read once it is freed.
  check_uploads(call, !frees_allocation(call.entry), [](const Upload&) { return true; });
}

void forget_uploads(Call&) {
  Locked<Uploads>()->drop_if([](const Upload&) { return true; });
}

void note_graph_launch(Call& call) {
  if (!slow_path::is_on(slow_path::has_callbacks)) return;
  forget_uploads(call);
  add_access(Locked<Uploads>()->graph_launches, {queued_point});
}

}  // namespace

os::AddressRange linear_source_of(const Call& call) {
  if (!is_entry_of<cuMemcpyAsync, cuMemcpyHtoDAsync_v2>(call.entry)) return {};
  const auto source = call.argument<std::uintptr_t>(1);
  const auto size = call.first<std::size_t>(Role::size);
  return size != 0 ? os::AddressRange{source, source + size} : os::AddressRange{};
}

void note_device_write(Resource& allocation, const Access& write) {
  add_access(allocation.device_writes, write);
  if (!slow_path::is_on(slow_path::watching_uploads)) return;
  Locked<Uploads>()->drop_if([&](const Upload& each) { return each.allocation == &allocation; });
}

void validate_uploads(const Steps& steps) {
  steps.after<watch_upload, cuMemcpyAsync, cuMemcpyHtoDAsync_v2>();
  steps.after<note_graph_launch, cuGraphLaunch>();
  const Steps watching = steps.when(slow_path::watching_uploads);
  watching.before<check_before_blocking>(with_effect<Effect::blocking_transfer, Effect::may_wait>);
  watching.before<forget_uploads>(with_effect<Effect::host_function>);
  context_ending.subscribe([](Call& call, const ContextEnd&) {
    if (slow_path::is_on(slow_path::watching_uploads)) forget_uploads(call);
  });
}

void attend_to_proofs(const Steps& steps) {
  using enum Effect;
  steps.when(slow_path::watching_uploads)
      .around<check_at_proof>(
          with_effect<sync_stream, query_stream, sync_event, query_event, sync_context>);
}

}  // namespace cuguard::memory
