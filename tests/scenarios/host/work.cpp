#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "tests/scenarios/host/host.hpp"
#include "tests/scenarios/os/os.hpp"

namespace scenarios {
namespace {

constexpr const char* kernels_ptx = R"(
.version 6.3
.target sm_52
.address_size 64

.visible .entry add_one(.param .u64 p, .param .u32 n) {
  .reg .pred %past_end;
  .reg .b32 %index, %count, %value;
  .reg .b64 %base, %offset;
  mov.u32 %index, %tid.x;
  ld.param.u32 %count, [n];
  setp.ge.s32 %past_end, %index, %count;
  @%past_end ret;
  ld.param.u64 %base, [p];
  mul.wide.u32 %offset, %index, 4;
  add.s64 %base, %base, %offset;
  ld.volatile.u32 %value, [%base];
  add.s32 %value, %value, 1;
  st.volatile.u32 [%base], %value;
  ret;
}

.visible .entry add_one_in_struct(.param .align 8 .b8 job[24]) {
  .reg .pred %past_end;
  .reg .b32 %index, %count, %value;
  .reg .b64 %base, %offset;
  mov.u32 %index, %tid.x;
  ld.param.u32 %count, [job];
  setp.ge.s32 %past_end, %index, %count;
  @%past_end ret;
  ld.param.u64 %base, [job+8];
  mul.wide.u32 %offset, %index, 4;
  add.s64 %base, %base, %offset;
  ld.volatile.u32 %value, [%base];
  add.s32 %value, %value, 1;
  st.volatile.u32 [%base], %value;
  ret;
}

.visible .entry spin_until(.param .u64 flag) {
  .reg .pred %unset;
  .reg .b32 %value;
  .reg .b64 %address;
  ld.param.u64 %address, [flag];
again:
  ld.volatile.u32 %value, [%address];
  setp.eq.u32 %unset, %value, 0;
  @%unset bra again;
  ret;
}

.visible .entry do_nothing() {
  ret;
}
)";

// Allocating and loading can wait for running kernels, so use_device() does both beforehand.
struct Supplies {
  static constexpr int pinned_count = 4096;
  std::map<std::string, CUfunction> kernels;
  int* pinned = nullptr;
  int pinned_used = 0;
};

std::mutex supplies_mutex;

std::map<CUcontext, Supplies>& supplies() {
  static auto* by_context = new std::map<CUcontext, Supplies>;  // exit handlers launch too
  return *by_context;
}

void* managed_allocator() { return os::find_symbol(os::open_driver(), "cuMemAllocManaged"); }

}  // namespace

CUcontext use_device(int ordinal) {
  CHECK(cuInit(0));
  CUcontext context = nullptr;
  CHECK(cuDevicePrimaryCtxRetain(&context, ordinal));
  CHECK(cuCtxSetCurrent(context));

  Supplies fresh;
  CUmodule module = load_kernels();
  for (const char* name : {"add_one", "add_one_in_struct", "spin_until", "do_nothing"}) {
    CHECK(cuModuleGetFunction(&fresh.kernels[name], module, name));
  }
  const std::size_t bytes = Supplies::pinned_count * sizeof(int);
  CHECK(cuMemHostAlloc(reinterpret_cast<void**>(&fresh.pinned), bytes,
                       CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  std::memset(fresh.pinned, 0, bytes);
  const std::lock_guard lock(supplies_mutex);
  supplies()[context] = fresh;
  return context;
}

CUstream make_stream(unsigned flags) {
  CUstream stream = nullptr;
  CHECK(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent make_event() {
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, CU_EVENT_DEFAULT));
  return event;
}

void wait_for(CUstream waiter, CUstream source) {
  CUevent event = make_event();
  CHECK(cuEventRecord(event, source));
  CHECK(cuStreamWaitEvent(waiter, event, 0));
  CHECK(cuEventDestroy(event));
}

CUlibrary load_kernel_library() {
  CUlibrary library = nullptr;
  CHECK(cuLibraryLoadData(&library, kernels_ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  return library;
}

CUfunction kernel_of(CUlibrary library, const char* name) {
  CUkernel found = nullptr;
  CHECK(cuLibraryGetKernel(&found, library, name));
  return reinterpret_cast<CUfunction>(found);
}

CUmodule load_kernels() {
  CUmodule module = nullptr;
  CHECK(cuModuleLoadData(&module, kernels_ptx));
  return module;
}

CUfunction kernel(const char* name) {
  const std::lock_guard lock(supplies_mutex);
  return supplies().at(current_context()).kernels.at(name);
}

CUresult launch(CUfunction function, CUstream stream, void** arguments) {
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

CUresult add_one(CUstream stream, volatile int* value) {
  int count = 1;
  void* arguments[] = {static_cast<void*>(&value), &count};
  return launch(kernel("add_one"), stream, arguments);
}

CUresult do_nothing(CUstream stream) { return launch(kernel("do_nothing"), stream); }

volatile int* pinned_int() {
  const std::lock_guard lock(supplies_mutex);
  Supplies& mine = supplies().at(current_context());
  REQUIRE(mine.pinned_used < Supplies::pinned_count);
  return mine.pinned + mine.pinned_used++;
}

void* address_at_version(const char* name, int version, cuuint64_t flags) {
  const auto resolver = reinterpret_cast<decltype(&cuGetProcAddress_v2)>(
      os::find_symbol(os::open_driver(), "cuGetProcAddress_v2"));
  REQUIRE(resolver != nullptr);
  void* address = nullptr;
  auto status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  CHECK(resolver(name, &address, version, flags, &status));
  REQUIRE(address != nullptr && status == CU_GET_PROC_ADDRESS_SUCCESS);
  return address;
}

bool is_guarded() {
  // On Windows a hook is reached through a jump that lies in no module.
  const std::string module = os::module_of(managed_allocator());
  return module.empty() || module.find("cuguard") != std::string::npos;
}

CUresult allocate_managed(CUdeviceptr* address, std::size_t bytes, unsigned flags) {
  const char* emulate = std::getenv("CUGUARD_EMULATE_LIMITED_MANAGED");
  const bool emulated =
      emulate != nullptr && std::strcmp(emulate, "1") == 0 && is_guarded() && device_is_limited();
  REQUIRE(emulated || driver_is_fake());
  using Allocate = CUresult(CUDAAPI*)(CUdeviceptr*, std::size_t, unsigned);
  return reinterpret_cast<Allocate>(managed_allocator())(address, bytes, flags);
}

volatile int* managed_int(unsigned flags) {
  CUdeviceptr address = 0;
  CHECK(allocate_managed(&address, sizeof(int), flags));
  auto* value = reinterpret_cast<volatile int*>(address);
  *value = 0;
  return value;
}

bool is_open(const volatile int* memory) { return os::is_readable(const_cast<const int*>(memory)); }

CUdeviceptr device_address(const volatile void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

HeldWork::HeldWork(CUstream stream, volatile int* counter) : counter_(counter) {
  void* arguments[] = {static_cast<void*>(&flag_)};
  CHECK(launch(kernel("spin_until"), stream, arguments));
  CHECK(add_one(stream, counter_));
}

// Two threads may both release it.
void HeldWork::release() const { __atomic_store_n(flag_, 1, __ATOMIC_RELAXED); }

void HeldWork::release_soon() const {
  in_background([work = *this] {
    pause_ms(150);
    work.release();
  });
}

void destroy_busy(CUstream stream, const HeldWork& work, bool waits) {
  // The bare driver never waits, and must not seem to because this thread was slow.
  if (waits && is_guarded()) work.release_soon();
  const CUstreamCaptureMode before = thread_capture_mode();
  CHECK(cuStreamDestroy(stream));
  REQUIRE(thread_capture_mode() == before);
  REQUIRE(work.is_done() == waits);
  work.release();
  REQUIRE(eventually([&] { return work.is_done(); }));
}

}  // namespace scenarios
