// Judges what comes before what by brute force: it keeps every operation, with the set of all that
// precede it. The rules are those of NVIDIA's "Stream synchronization behavior". It shares no code
// with cuguard.
#pragma once

#include <bitset>
#include <cstddef>
#include <optional>
#include <vector>

namespace stress {

enum class StreamKind { legacy, blocking, non_blocking };

using Operations = std::bitset<512>;

inline bool all_among(const Operations& some, const Operations& others) {
  return (some & ~others).none();
}

class OrderJudge {
 public:
  // All that must finish before the next operation in the stream can start.
  Operations before_next(std::size_t stream, StreamKind kind) const {
    Operations earlier = proved_;
    for (std::size_t other = 0; other < operations_.size(); ++other) {
      const Operation& it = operations_[other];
      const bool implicit = (kind == StreamKind::legacy && it.kind == StreamKind::blocking) ||
                            (kind == StreamKind::blocking && it.kind == StreamKind::legacy);
      if (it.stream == stream || implicit) include(earlier, other);
    }
    return earlier;
  }

  // Launches, copies, frees, records and waits are all operations. A wait names its record.
  std::size_t add(std::size_t stream, StreamKind kind, std::optional<std::size_t> record = {}) {
    Operations earlier = before_next(stream, kind);
    if (record) include(earlier, *record);
    operations_.push_back({stream, kind, earlier});
    return operations_.size() - 1;
  }

  void prove(std::size_t operation) { include(proved_, operation); }

  // Waiting for a blocking stream queues nothing there, so it proves no later legacy work.
  void prove_stream(std::size_t stream, StreamKind kind) {
    const bool alone = kind != StreamKind::legacy;
    proved_ = before_next(stream, alone ? StreamKind::non_blocking : kind);
  }

  void prove_all() {
    for (std::size_t operation = 0; operation < operations_.size(); ++operation) prove(operation);
  }

  // What the host knows to be done.
  const Operations& proved() const { return proved_; }

 private:
  struct Operation {
    std::size_t stream;
    StreamKind kind;
    Operations earlier;
  };

  void include(Operations& set, std::size_t operation) const {
    set.set(operation) |= operations_[operation].earlier;
  }

  std::vector<Operation> operations_;
  Operations proved_;
};

}  // namespace stress
