#include "runtime/checks/stream_sync/background_waits.hpp"

#include <list>
#include <thread>

#include "runtime/base/os/pause.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::stream_sync {
namespace {

struct Waits {
  std::list<UnfinishedWait> queued;
  bool thread_runs = false;
  bool polling = false;  // the thread has taken the waits out of the queue
};

bool finish_if_done(const UnfinishedWait& wait) {
  const driver::RelaxedCaptureMode relaxed;
  if (!relaxed.entered()) return false;  // the query would invalidate a capture
  const CUresult state = wait.query();
  if (state == CUDA_ERROR_NOT_READY) return false;
  if (state == CUDA_SUCCESS) prove_done(wait.proof);
  wait.release();
  return true;
}

void serve() {
  for (;; os::pause_for(std::chrono::milliseconds(1))) {
    std::list<UnfinishedWait> taken;
    {
      const Locked<Waits> waits;
      taken.swap(waits->queued);
      waits->polling = waits->thread_runs = !taken.empty();
      if (taken.empty()) return;
    }
    taken.remove_if(finish_if_done);
    const Locked<Waits> waits;
    waits->queued.splice(waits->queued.begin(), taken);
    waits->polling = false;
  }
}

}  // namespace

CUresult UnfinishedWait::query() const {
  return stream != nullptr ? DRIVER(cuStreamQuery)(stream) : DRIVER(cuEventQuery)(event);
}

void UnfinishedWait::release() const {
  if (stream != nullptr) DRIVER(cuStreamDestroy_v2)(stream);
  if (event != nullptr) DRIVER(cuEventDestroy_v2)(event);
}

void finish_in_background(const UnfinishedWait& wait) try {
  std::list<UnfinishedWait> entry{wait};
  const Locked<Waits> waits;
  if (!waits->thread_runs) os::start_thread("cuguard-wait", serve);
  waits->thread_runs = true;
  waits->queued.splice(waits->queued.end(), entry);
} catch (const std::exception&) {
  // Only the event: tracking stops now, and the host's cuStreamDestroy goes on to the driver.
  if (wait.event != nullptr) DRIVER(cuEventDestroy_v2)(wait.event);
  throw;
}

void cancel_background_waits(CUcontext context) {
  std::list<UnfinishedWait> cancelled;
  for (;; std::this_thread::yield()) {
    const Locked<Waits> waits;
    if (waits->polling) continue;
    for (auto next = waits->queued.begin(); next != waits->queued.end();) {
      const auto wait = next++;
      if (wait->context == context) cancelled.splice(cancelled.end(), waits->queued, wait);
    }
    break;
  }
  for (const UnfinishedWait& wait : cancelled) wait.release();
}

}  // namespace cuguard::stream_sync
