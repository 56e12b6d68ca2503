#include "runtime/state/order/stream_order.hpp"

#include <array>
#include <bitset>
#include <random>
#include <vector>

#include "tests/unit/catch.hpp"

namespace cuguard {
namespace {

using Type = OrderedStream::Type;

// Their addresses stand for contexts.
char primary, green, other;

OrderedStream& add(StreamOrder& order, Type type, void* context = &primary) {
  auto stream = std::make_unique<OrderedStream>();
  stream->type = type;
  stream->context = context;
  if (context == &green) stream->primary_context = &primary;
  return order.add(std::move(stream));
}

bool is_idle(const OrderedStream& stream) { return stream.proven == stream.issued; }

// Keeps every operation, and for each place the whole set of operations before it.
class Judge {
 public:
  static constexpr std::size_t steps = 120;
  using Set = std::bitset<steps>;

  struct Operation {
    OrderedStream* stream;
    std::uint64_t number;
  };

  explicit Judge(const std::vector<OrderedStream*>& streams) {
    for (const OrderedStream* stream : streams) before[stream] = {};
  }

  Set end_of(const OrderedStream& stream) const {
    Set all;
    for (const auto& [each, set] : before) {
      const bool is_joined = stream.type == Type::legacy && each->type == Type::blocking &&
                             each->context == stream.context;
      if (each == &stream || is_joined) all |= set;
    }
    return all;
  }

  Set end_of_context(const void* context) const {
    Set all;
    for (const auto& [each, set] : before) {
      if (each->context == context || each->primary_context == context) all |= set;
    }
    return all;
  }

  Set before_next(const OrderedStream& stream) {
    Set all =
        end_of(stream) | context_waits[stream.context] | context_waits[stream.primary_context];
    for (const auto& [each, set] : before) {
      if (stream.type == Type::blocking && each->type == Type::legacy &&
          each->context == stream.context)
        all |= set;
    }
    return all;
  }

  void enter(const OrderedStream& stream) { before[&stream] = before_next(stream); }

  void add(OrderedStream& stream, std::uint64_t number) {
    enter(stream);
    before[&stream].set(operations.size());
    operations.push_back({&stream, number});
  }

  std::unordered_map<const OrderedStream*, Set> before;
  std::unordered_map<const void*, Set> context_waits;
  std::vector<Operation> operations;
  Set proven;
  Set finished;
  Set pending_host_functions;
};

class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {}

  void step() {
    OrderedStream& stream = *streams_[random_() % streams_.size()];
    auto& [clock, set] = events_[random_() % events_.size()];
    switch (random_() % 18) {
      case 0:
        judge_.pending_host_functions.set(judge_.operations.size());
        return judge_.add(stream, order_.add_host_function(stream));
      case 1:
      case 2:
      case 3:
        order_.add_implicit_waits(stream);
        judge_.enter(stream);
        clock = order_.end_of(stream);
        set = judge_.end_of(stream);
        return;
      case 4:
      case 5:
        order_.add_implicit_waits(stream);
        order_.follow(stream, clock);
        judge_.enter(stream);
        judge_.before[&stream] |= set;
        return;
      case 6:
        clock = order_.end_of_context(stream.context);
        set = judge_.end_of_context(stream.context);
        return;
      case 7:
        order_.make_context_follow(stream.context, clock);
        judge_.context_waits[stream.context] |= set;
        return;
      case 8:
        return prove(clock, set);
      case 9:
        return prove(order_.end_of(stream), judge_.end_of(stream));
      case 10:
        order_.finish(clock);
        judge_.finished |= set;
        return;
      default:
        return judge_.add(stream, order_.add_operation(stream));
    }
  }

  // Asking about every pair of a stream and an operation is slow, so it is not done at each step.
  bool agrees(bool on_every_pair) {
    bool same = true;
    for (std::size_t index = 0; index < judge_.operations.size(); ++index) {
      const auto [stream, number] = judge_.operations[index];
      same &= (stream->proven >= number) == judge_.proven[index];
    }
    for (OrderedStream* stream : streams_) {
      const Judge::Set followed = judge_.before_next(*stream) | judge_.finished | judge_.proven;
      for (std::size_t index = 0; on_every_pair && index < judge_.operations.size(); ++index) {
        const auto [other_stream, number] = judge_.operations[index];
        same &= order_.will_follow(*stream, {other_stream->id, number}) == followed[index];
      }
      same &= order_.unproven().contains(stream) != is_idle(*stream);
    }
    for (const auto& [clock, set] : events_) {
      same &= order_.is_proven(clock) == (set & ~judge_.proven).none();
      same &= order_.includes_pending_host_function(clock) ==
              (set & judge_.pending_host_functions).any();
    }
    return same;
  }

  std::size_t proven() const { return judge_.proven.count(); }
  std::size_t operations() const { return judge_.operations.size(); }

 private:
  // What is proven has finished, its host functions included.
  void prove(const Clock& clock, const Judge::Set& set) {
    for (std::size_t index = 0; index < judge_.operations.size(); ++index) {
      const auto [stream, number] = judge_.operations[index];
      if (set[index]) order_.finish_host_function(stream->id, number);
    }
    order_.prove(clock);
    judge_.proven |= set;
    judge_.pending_host_functions &= ~set;
  }

  std::mt19937 random_;
  StreamOrder order_;
  std::vector<OrderedStream*> streams_{&add(order_, Type::legacy),
                                       &add(order_, Type::blocking),
                                       &add(order_, Type::blocking),
                                       &add(order_, Type::non_blocking),
                                       &add(order_, Type::non_blocking, &green),
                                       &add(order_, Type::legacy, &other),
                                       &add(order_, Type::blocking, &other)};
  Judge judge_{streams_};
  std::array<std::pair<Clock, Judge::Set>, 3> events_;
};

}  // namespace

TEST_CASE("stream order: a proof carries along a wait, and covers only earlier work") {
  StreamOrder order;
  OrderedStream& first = add(order, Type::non_blocking);
  OrderedStream& second = add(order, Type::non_blocking);
  order.add_operation(first);
  order.follow(second, order.end_of(first));
  order.add_operation(first);
  order.prove(order.end_of(second));
  CHECK(first.proven == 1);
  CHECK(order.unproven().contains(&first));
}

TEST_CASE("stream order: a primary context's wait binds its green contexts, and no others") {
  StreamOrder order;
  OrderedStream& source = add(order, Type::non_blocking);
  order.add_operation(source);
  order.make_context_follow(&primary, order.end_of(source));
  for (char* context : {&other, &green}) {
    OrderedStream& later = add(order, Type::non_blocking, context);
    order.add_operation(later);
    order.prove(order.end_of(later));
    CHECK(is_idle(source) == (context == &green));
  }
}

TEST_CASE("stream order: the end of a context settles its own work alone") {
  StreamOrder order;
  OrderedStream& ending = add(order, Type::legacy, &other);
  OrderedStream& staying = add(order, Type::legacy);
  order.add_host_function(ending);
  order.add_operation(staying);
  const Clock ended = order.end_of(ending);
  REQUIRE(order.includes_pending_host_function(ended));
  order.remove_context(&other);
  CHECK(order.is_proven(ended));
  CHECK_FALSE(order.has_pending_host_functions());
  CHECK_FALSE(order.is_proven(order.end_of(staying)));
}

TEST_CASE("stream order: a wait for a value may follow any work, until it has finished") {
  StreamOrder order;
  OrderedStream& waiter = add(order, Type::non_blocking);
  OrderedStream& writer = add(order, Type::non_blocking);
  OrderedStream& third = add(order, Type::non_blocking);
  order.add_blind_wait(waiter);
  const Point write{writer.id, order.add_operation(writer)};
  CHECK(order.will_follow(waiter, write));
  CHECK_FALSE(order.will_follow(third, write));
  order.follow(third, order.end_of(waiter));
  CHECK(order.will_follow(third, write));

  order.prove(order.end_of(waiter));
  CHECK(order.is_finished(write));
  CHECK_FALSE(is_idle(writer));
  CHECK_FALSE(order.will_follow(waiter, {writer.id, order.add_operation(writer)}));
}

TEST_CASE("stream order: a clock does not grow with streams that are done") {
  StreamOrder order;
  OrderedStream& joiner = add(order, Type::non_blocking);
  for (int round = 0; round < 100; ++round) {
    OrderedStream& side = add(order, Type::non_blocking);
    order.add_operation(side);
    order.follow(joiner, order.end_of(side));
    order.prove(order.end_of(side));
  }
  CHECK(joiner.after.size() <= 2);
}

TEST_CASE("stream order: random programs agree with a judge that keeps every operation") {
  std::size_t proven = 0;
  std::size_t operations = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    RandomProgram program(seed);
    for (std::size_t step = 0; step < Judge::steps; ++step) {
      program.step();
      if (!program.agrees(step % 30 == 29)) FAIL("seed " << seed << ", step " << step);
    }
    proven += program.proven();
    operations += program.operations();
  }
  CHECK(proven > operations / 4);
  CHECK(proven < operations);
}

}  // namespace cuguard
