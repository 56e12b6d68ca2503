// The stacks that libunwind takes must agree with libgcc's, through every shape of frame.
#include "runtime/stacks/unwind.hpp"

#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/base/os/linux/module_list.hpp"
#include "tests/unit/catch.hpp"

namespace cuguard::os {
namespace {

using Stack = std::vector<std::uintptr_t>;

[[gnu::noinline]] Stack by_cuguard(std::size_t depth = 200, AddressRange hidden = {},
                                   AddressRange boundary = {}) {
  update_module_list();
  Stack stack(depth);
  UnwindInputs inputs;
  stack.resize(unwind(stack, hidden, boundary, inputs));
  return stack;
}

[[gnu::noinline]] Stack by_libgcc() {
  Stack stack;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* frames) {
        int exact = 0;
        const std::uintptr_t address = _Unwind_GetIPInfo(context, &exact);
        if (address != 0) static_cast<Stack*>(frames)->push_back(address - 1 + exact);
        return _URC_NO_REASON;
      },
      &stack);
  return stack;
}

int agreements = 0;
bool saw_signal_frame = false;

// The innermost two frames differ by nature.
[[gnu::noinline]] void compare() {
  const Stack ours = by_cuguard();
  const Stack theirs = by_libgcc();
  if (ours.size() < 4 ||
      !std::equal(ours.begin() + 2, ours.end(), theirs.begin() + 2, theirs.end())) {
    return;
  }
  saw_signal_frame = in_signal_handler();
  ++agreements;
}

void keep(void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

#pragma GCC diagnostic ignored "-Wattributes"  // clang-tidy does not know this one
#define OPTIMIZED [[gnu::noinline, gnu::optimize("O2", "omit-frame-pointer")]]

template <std::size_t size, std::size_t alignment = 16>
OPTIMIZED void with_locals(void (*next)()) {
  alignas(alignment) char locals[size];
  keep(locals);
  next();
  keep(locals);
}

template <std::size_t alignment>
OPTIMIZED void with_alloca(std::size_t size, void (*next)()) {
  alignas(alignment) char locals[8];
  keep(locals);
  keep(__builtin_alloca(size));
  next();
  keep(locals);
}

#if defined(__aarch64__)
[[gnu::noinline, gnu::target("branch-protection=pac-ret")]] void with_signed_return(
    void (*next)()) {
  next();
  keep(nullptr);
}
#endif

bool agrees(void (*shape)()) {
  agreements = 0;
  shape();
  return agreements != 0;
}

}  // namespace

TEST_CASE("the unwinder agrees with libgcc") {
  CHECK(agrees(compare));
  CHECK(agrees([] { with_locals<8>(compare); }));
  CHECK(agrees([] { with_locals<70'000>(compare); }));
  CHECK(agrees([] { with_locals<600'000>(compare); }));
  CHECK(agrees([] { with_locals<64, 256>(compare); }));
  CHECK(agrees([] { with_alloca<16>(999, [] { with_locals<8>(compare); }); }));
  CHECK(agrees([] { with_alloca<256>(999, compare); }));
#if defined(__aarch64__)
  CHECK(agrees([] { with_signed_return([] { with_signed_return(compare); }); }));
#endif
  CHECK(agrees([] { std::thread(compare).join(); }));
  CHECK(agrees([] {
    std::once_flag once;
    std::call_once(once, compare);
  }));
  CHECK(agrees([] {
    int pair[2]{};
    std::qsort(pair, 2, sizeof(int), [](const void*, const void*) { return compare(), 0; });
  }));
  CHECK_FALSE(saw_signal_frame);
}

TEST_CASE("the unwinder crosses a signal frame") {
  const auto previous = std::signal(SIGINT, [](int) { compare(); });
  CHECK(agrees([] { std::raise(SIGINT); }));
  CHECK(saw_signal_frame);
  std::signal(SIGINT, previous);
}

TEST_CASE("hidden frames do not count against the depth, and a boundary ends the stack") {
  const Stack whole = by_cuguard();
  const Stack hidden = by_cuguard(3, {whole[0], whole[0] + 1});
  CHECK(Stack(hidden.begin() + 1, hidden.end()) == Stack{whole[2], whole[3]});
  CHECK(by_cuguard(200, {}, {whole[3], whole[3] + 1}).size() == 3);
  CHECK(by_cuguard(0).empty());
}

// Only a glibc before 2.35 depends on the list for this, as in the aarch64 suite.
TEST_CASE("a module that was unloaded behind the list's back is not found") {
  void* library = dlopen("libBrokenLocale.so.1", RTLD_NOW);
  REQUIRE(library != nullptr);
  const void* function = dlsym(library, "__ctype_get_mb_cur_max");
  update_module_list();
  REQUIRE(module_of(function).has_value());
  dlclose(library);
  CHECK_FALSE(module_of(function).has_value());
}

}  // namespace cuguard::os
