#include "runtime/driver/steps.hpp"

#include <string>

#include "interpose/signature.hpp"
#include "tests/unit/catch.hpp"

namespace cuguard {
namespace {

std::string trace;

// Stands for cuMemFree, and refuses a null address.
CUresult driver_free(CUdeviceptr address) {
  trace += "driver(" + std::to_string(address) + ") ";
  return address != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

template <char name>
void mark(Call&) {
  trace += {name, ' '};
}

void double_address(Call&, CUdeviceptr& address) { address *= 2; }
std::optional<CUresult> deny(Call&) { return CUDA_ERROR_NOT_PERMITTED; }

CUresult try_twice(Call& call) {
  const CUresult result = call.proceed();
  return result == CUDA_SUCCESS ? result : call.proceed();
}

struct TwoEntryPoints {
  using Free = Signature<decltype(cuMemFree_v2)>;
  static constexpr std::array<EntryPoint, 2> table{{
      {.declaration = &declaration_of<cuMemFree_v2>,
       .parameters = Free::parameters({Role::address}),
       .invoke = Free::invoke},
      {.declaration = &declaration_of<cuEventQuery>, .effect = Effect::query_event},
  }};
  std::array<Pipeline, 2> pipelines;
  Steps steps{table, pipelines};

  CUresult free(CUdeviceptr address, slow_path::Flags flags = slow_path::always) {
    trace.clear();
    void* arguments = &address;
    const os::Frame frame{};
    return Call(table[0], reinterpret_cast<void*>(driver_free), &arguments, frame)
        .run(pipelines[0], flags);
  }
};

}  // namespace

TEST_CASE_METHOD(TwoEntryPoints,
                 "a call meets the steps in order, and in reverse on its way back") {
  steps.before<mark<'a'>, cuMemFree_v2>();
  steps.after<mark<'A'>, cuMemFree_v2>();
  steps.before<double_address, cuMemFree_v2>();
  steps.after<mark<'B'>, cuMemFree_v2>();
  CHECK(free(21) == CUDA_SUCCESS);
  CHECK(trace == "a driver(42) B A ");
  CHECK(free(0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(trace == "a driver(0) ");
}

TEST_CASE_METHOD(TwoEntryPoints, "a step runs only under its flags, and may end the call") {
  steps.when(slow_path::capturing).before<deny, cuMemFree_v2>();
  steps.before<mark<'a'>, cuMemFree_v2>();
  CHECK(free(1) == CUDA_SUCCESS);
  CHECK(free(1, slow_path::always | slow_path::capturing) == CUDA_ERROR_NOT_PERMITTED);
  CHECK(trace.empty());
}

TEST_CASE_METHOD(TwoEntryPoints, "proceeding again runs the later steps again") {
  steps.around<try_twice, cuMemFree_v2>();
  steps.before<mark<'a'>, cuMemFree_v2>();
  free(0);
  CHECK(trace == "a driver(0) a driver(0) ");
}

TEST_CASE_METHOD(TwoEntryPoints,
                 "a flag takes only the entry points that want it off the fast path") {
  steps.when(slow_path::healing).before<mark<'a'>>(with_effect<Effect::query_event>);
  CHECK(pipelines[0].wanted == 0);
  CHECK(pipelines[1].wanted == slow_path::healing);
}

TEST_CASE("the table's roles tell a pitch from an address") {
  constexpr Parameters parameters =
      Signature<decltype(cuMemsetD2D8Async)>::parameters({Role::address});
  const std::vector roles(parameters.roles.begin(), parameters.roles.begin() + parameters.count);
  CHECK(roles ==
        std::vector{Role::address, Role::size, Role::other, Role::size, Role::size, Role::stream});
}

}  // namespace cuguard
