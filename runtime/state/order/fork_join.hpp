// Which streams of a capture have work that the origin does not wait for.
//
// The operations and event waits form a DAG, which is walked only when that is asked. So time and
// memory are linear in the number of calls, however many streams take part.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace cuguard {

// Streams are numbered from 0, the origin.
class ForkJoin {
 public:
  // What a recorded event stands for. 0 is the start of the capture.
  using Point = std::size_t;

  void add_operation(std::size_t stream);
  Point record(std::size_t stream) const;
  void wait(std::size_t stream, Point recorded);
  // In rising order.
  std::vector<std::size_t> unjoined() const;

 private:
  struct Stream {
    Point head = 0;
    Point last_operation = 0;
  };

  Stream& advance(std::size_t stream, Point also_after);

  std::vector<std::array<Point, 2>> predecessors_;  // of point 1, point 2 and so on
  std::vector<Stream> streams_;
};

}  // namespace cuguard
