#include "runtime/state/order/fork_join.hpp"

namespace cuguard {

ForkJoin::Stream& ForkJoin::advance(std::size_t stream, Point also_after) {
  if (streams_.size() <= stream) streams_.resize(stream + 1);
  predecessors_.push_back({streams_[stream].head, also_after});
  streams_[stream].head = predecessors_.size();
  return streams_[stream];
}

void ForkJoin::add_operation(std::size_t stream) {
  Stream& advanced = advance(stream, 0);
  advanced.last_operation = advanced.head;
}

ForkJoin::Point ForkJoin::record(std::size_t stream) const {
  return stream < streams_.size() ? streams_[stream].head : 0;
}

void ForkJoin::wait(std::size_t stream, Point recorded) { advance(stream, recorded); }

std::vector<std::size_t> ForkJoin::unjoined() const {
  if (streams_.empty()) return {};
  // A point is newer than its predecessors, so one backward sweep reaches them all.
  std::vector<bool> joined(predecessors_.size() + 1);
  joined[0] = joined[record(0)] = true;
  for (Point point = record(0); point > 0; --point) {
    if (!joined[point]) continue;
    for (const Point earlier : predecessors_[point - 1]) joined[earlier] = true;
  }
  std::vector<std::size_t> forks;
  for (std::size_t stream = 1; stream < streams_.size(); ++stream) {
    if (!joined[streams_[stream].last_operation]) forks.push_back(stream);
  }
  return forks;
}

}  // namespace cuguard
