// The dynamic loader answers a guarded program as it answers a bare one.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

bool pending_error_names(const char* name) {
  const char* error = dlerror();
  return error != nullptr && std::strstr(error, name) != nullptr;
}

}  // namespace

SCENARIOS {
  Scenario("loader/next-keeps-its-caller").cold().runs([] {
    for (const char* name :
         {"setenv", "malloc", "sigaction", "cuStreamDestroy_v2", "cuDeviceGetCount"}) {
      void* next = dlsym(RTLD_NEXT, name);
      REQUIRE(next != nullptr && next == dlsym(RTLD_DEFAULT, name));
    }
  });

  Scenario("loader/default-scope-is-guarded")
      .bare(Ending::crashes)
      .reports({"double-destroy"})
      .counts("cuStreamDestroy", 2)
      .runs([] {
        using Destroy = decltype(&cuStreamDestroy);
        CUstream stream = make_stream();
        CHECK(reinterpret_cast<Destroy>(dlsym(RTLD_DEFAULT, "cuStreamDestroy_v2"))(stream));
        EXPECT(reinterpret_cast<Destroy>(dlsym(RTLD_NEXT, "cuStreamDestroy_v2"))(stream),
               CUDA_ERROR_INVALID_HANDLE);
      });

  Scenario("loader/dlerror-follows-the-lookup").cold().runs([] {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    REQUIRE(dlsym(driver, "cuStreamDestroy_v2") != nullptr && dlerror() == nullptr);
    REQUIRE(dlsym(driver, "cuNoSuchCall") == nullptr && pending_error_names("cuNoSuchCall"));
    void* c_library = dlopen("libc.so.6", RTLD_NOW);
    REQUIRE(dlsym(c_library, "cuStreamCreate") == nullptr && pending_error_names("cuStreamCreate"));
  });

  // A real driver may use the loader itself.
  Scenario("loader/dlerror-survives-the-first-calls").needs(fake_driver).cold().runs([] {
    CHECK(cuInit(0));
    REQUIRE(dlsym(RTLD_DEFAULT, "no_such_symbol") == nullptr);
    use_device();
    CHECK(cuStreamDestroy(make_stream()));
    CHECK(cuUserObjectRelease(make_token().object, 1));
    REQUIRE(pending_error_names("no_such_symbol"));
  });

  Scenario("loader/dlerror-stays-clear").needs(fake_driver).sync_mode(1).runs([] {
    CHECK(cuStreamDestroy(make_stream()));
    CHECK(cuUserObjectRelease(make_token().object, 1));
    REQUIRE(dlerror() == nullptr);
  });

  Scenario("loader/forked-child-reports-nothing-of-its-parent")
      .set("CUGUARD_LEAK_CHECK", "1")
      .needs(fake_driver)
      .runs([] {
        CUstream origin = begin_capture();
        const pid_t child = fork();
        if (child == 0) exit(0);
        int status = -1;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
        CHECK(cuGraphDestroy(end_capture(origin)));
        CHECK(cuStreamDestroy(origin));
        CHECK(cuDevicePrimaryCtxRelease(0));
      });
}
