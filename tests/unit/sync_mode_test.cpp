#include "policy/sync_mode.hpp"

#include "tests/unit/catch.hpp"

namespace cuguard {

TEST_CASE("a limited device follows every sync mode") {
  CHECK(plan_stream_destroy(0, true) == SyncPlan{});
  CHECK(plan_stream_destroy(1, true) == SyncPlan{.warn = true});
  CHECK(plan_stream_destroy(2, true) == SyncPlan{.warn = true});
  CHECK(plan_stream_destroy(3, true) == SyncPlan{.wait = true});
  CHECK(plan_stream_destroy(4, true) == SyncPlan{.warn = true, .wait = true});
}

TEST_CASE("only mode 1 acts on an ordinary device") {
  CHECK(plan_stream_destroy(1, false) == SyncPlan{.warn = true});
  for (const int mode : {0, 2, 3, 4}) CHECK_FALSE(plan_stream_destroy(mode, false).acts());
}

}  // namespace cuguard
