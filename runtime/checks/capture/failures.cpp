#include "runtime/checks/capture/failures.hpp"

#include <fmt/format.h>

#include "runtime/checks/capture/blame.hpp"
#include "runtime/report/report.hpp"

namespace cuguard::capture {
namespace {

void report_unjoined(Capture& capture) {
  Finding finding{Check::capture_unjoined, "", "the capture fails, and its graph is freed"};
  finding.stacks = {{"ended", CallSite::now()}};
  {
    const Locked<Captures> captures;
    constexpr std::size_t most_named = 32;
    const std::vector<std::size_t> forks = capture.order.unjoined();
    std::vector<std::string> names;
    for (const std::size_t index : std::span(forks).first(std::min(forks.size(), most_named))) {
      const Member& fork = capture.members[index];
      names.push_back(fmt::format("{} (last operation {})", fork.name(), fork.last_call));
      finding.stacks.push_back({"forked", fork.forked});
      finding.stacks.push_back({"last operation", fork.last_operation});
    }
    if (forks.size() > most_named)
      names.push_back(fmt::format("{} more", forks.size() - most_named));
    if (forks.empty()) names.emplace_back("nodes that its dependencies were changed to leave out");
    finding.message =
        fmt::format("{} ended without joining {}", capture.name(), fmt::join(names, ", "));
    finding.stacks.push_back({"began", capture.began});
  }
  report(finding);
}

}  // namespace

void report_failure(Call& call, Capture& capture, CUresult result, bool from_driver) {
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) return report_unjoined(capture);
  if (result == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD ||
      (from_driver && result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)) {
    accuse(capture, as_culprit(call, result));
  }
  report_invalidation(capture, CallSite::now());
}

void report_abandoned(Capture& capture, const char* how, const CallSite& site) {
  report_invalidation(capture, {});
  report({Check::capture_abandoned,
          fmt::format("{} never ended: {}", capture.name(), how),
          "its work never runs",
          {{"destroyed", site}, {"began", capture.began}}});
}

void report_endless_captures() {
  std::vector<CapturePtr> endless;
  {
    CapturesAndRecords locked;
    for (const CapturePtr& capture : locked.captures->all()) {
      Record* graph = capture->graph.alive();
      if (capture->withheld && graph != nullptr && graph->as<GraphState>().has_freed_child &&
          !std::exchange(capture->reported_endless, true)) {
        endless.push_back(capture);
      }
    }
  }
  for (const CapturePtr& capture : endless) {
    report(
        {Check::capture_invalidated,
         fmt::format("{} cannot be ended, because a capture into a child of its graph failed too",
                     capture->name()),
         "left open, where the driver would crash; calls that it forbids will go on failing",
         {{"began", capture->began}, {"ended", CallSite::now()}}});
  }
}

}  // namespace cuguard::capture
