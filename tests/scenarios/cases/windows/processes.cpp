// The driver is guarded whenever it is loaded, from a process's first library to its last, and in
// the processes that it starts.
#include <windows.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "policy/utf8_path.hpp"
#include "tests/scenarios/cases/windows/helpers/crash.hpp"
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"
#include "tests/support/log.hpp"

using cuguard::utf8_path;
using namespace scenarios;

namespace {

namespace fs = std::filesystem;

fs::path helper(const std::string& name) {
  return utf8_path(os::executable_path()).replace_filename("cuguard-scenarios-" + name + ".exe");
}

constexpr Need helpers{"the helper programs of a build beside this one",
                       [](const Machine&) { return fs::exists(helper("late")); }};

std::wstring line_for(const fs::path& program, const std::string& arguments) {
  return L'"' + program.native() + L"\" " + utf8_path(arguments).native();
}

// The child's ending becomes this process's.
void end_like_child(std::wstring line, void* environment = nullptr, DWORD flags = 0) {
  STARTUPINFOW start{.cb = sizeof start};
  PROCESS_INFORMATION child{};
  REQUIRE(CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE,
                         flags | CREATE_UNICODE_ENVIRONMENT, environment, nullptr, &start, &child));
  if ((flags & CREATE_SUSPENDED) != 0) REQUIRE(ResumeThread(child.hThread) == 1);
  WaitForSingleObject(child.hProcess, INFINITE);
  DWORD status = 1;
  GetExitCodeProcess(child.hProcess, &status);
  ExitProcess(status);
}

void run_helper(const std::string& name, const std::string& argument, bool mistaken) {
  SetEnvironmentVariableA("CLIENT_MISTAKEN", mistaken ? "1" : "0");
  end_like_child(line_for(helper(name), argument));
}

Scenario destroying_twice(const std::string& name) {
  return Scenario("windows/" + name).cold().bare(Ending::crashes).reports({"double-destroy"});
}

void declare_loading() {
  for (const std::string way : {"itself", "after-another", "with-a-library", "before-a-library"}) {
    destroying_twice("driver-loaded-late/" + way)
        .needs(helpers)
        .set("CLIENT_WHEN", "called")
        .runs_with_twin([way](bool mistaken) { run_helper("late", way, mistaken); });
  }
  for (const std::string when : {"attach", "detach"}) {
    destroying_twice("in-dllmain/" + when)
        .needs(helpers)
        .needs(fake_driver)  // a real one does not promise to work there
        .set("CLIENT_WHEN", when)
        .runs_with_twin([](bool mistaken) { run_helper("early", "", mistaken); });
  }

  Scenario("windows/library-freed-under-its-callback")
      .needs(helpers)
      .bare(Ending::crashes)
      .reports({"callback-after-unload", {"cuguard-scenarios-client.dll"}})
      .runs_with_twin([](bool mistaken) {
        end_at_any_fault();  // a stack cannot be unwound through code that has gone
        HMODULE library = LoadLibraryW(helper("client").replace_extension("dll").c_str());
        const auto linger = reinterpret_cast<CUhostFn>(os::find_symbol(library, "client_linger"));
        std::atomic<int> stage{0};
        CUstream stream = make_stream();
        CHECK(cuLaunchHostFunc(stream, linger, &stage));
        REQUIRE(eventually([&] { return stage != 0; }));
        // Started now, since no thread can start while FreeLibrary waits.
        Barrier started(2);
        std::thread releaser([&] {
          started.meet();
          if (mistaken) REQUIRE(eventually([] { return has_reported("callback-after-unload"); }));
          stage = 2;
        });
        started.meet();
        if (!mistaken) CHECK(cuStreamSynchronize(stream));
        FreeLibrary(library);
        CHECK(cuStreamSynchronize(stream));
        releaser.join();
        REQUIRE(stage == 3);
      });

  // The work cannot end, and a destroy that waited for it would outlast the run's time limit.
  Scenario("windows/in-dllmain/destroy-does-not-wait")
      .cold()
      .needs(helpers)
      .needs(fake_driver)
      .on(Device::limited)
      .sync_mode(3)
      .set("CUGUARD_SYNC_TIMEOUT", "600")
      .set("CLIENT_WHEN", "held-attach")
      .reports({"stream-sync-timeout", {"loader's"}})
      .runs_with_twin([](bool mistaken) { run_helper("early", "", mistaken); });

  // Were the threads killed inside cuguard's locks, the last destroy would never be counted.
  Scenario("windows/in-dllmain/after-busy-threads-were-killed")
      .cold()
      .needs(helpers)
      .needs(fake_driver)
      .set("CLIENT_WHEN", "busy-detach")
      .bare(Ending::crashes)
      .reports({.check = "use-after-destroy", .or_more = true})
      .counts("cuStreamDestroy", 2)
      .runs([] { run_helper("early", "", false); });

  Scenario("windows/in-dllmain/healed-with-no-thread-left")
      .cold()
      .on(Device::emulated)
      .needs(helpers)
      .needs(fake_driver)
      .set("CLIENT_WHEN", "managed-detach")
      .set("CUGUARD_MANAGED_FAULT", "heal")
      .reports({.check = "managed-access-while-busy", .severity = "warning"})
      .runs_with_twin([](bool mistaken) { run_helper("early", "", mistaken); });
}

// With nothing but what it needs in order to start and to find the driver.
std::wstring environment_from_scratch() {
  std::wstring block;
  for (const auto& [name, value] : os::environment()) {
    const auto is = [&](const char* wanted) { return _stricmp(name.c_str(), wanted) == 0; };
    if (is("PATH") || is("SystemRoot") || is("IS_CHILD")) {
      block.append(utf8_path(name)).append(L"=").append(utf8_path(value)).push_back(0);
    }
  }
  return block;
}

void declare_children() {
  const std::pair<std::string, void (*)(const std::wstring&)> ways[] = {
      {"plain", [](const std::wstring& line) { end_like_child(line); }},
      {"suspended",
       [](const std::wstring& line) { end_like_child(line, nullptr, CREATE_SUSPENDED); }},
      {"own-environment",
       [](const std::wstring& line) { end_like_child(line, environment_from_scratch().data()); }},
      {"through-the-shell",
       [](const std::wstring& line) { ExitProcess(_wsystem((L'"' + line + L'"').c_str())); }},
  };
  for (const auto& [way, start] : ways) {
    const std::string name = "child/" + way;
    destroying_twice(name)
        .in_self_test(way == "plain")
        .runs_with_twin([name, start_child = start](bool mistaken) {
          if (std::getenv("IS_CHILD") == nullptr) {
            _putenv("IS_CHILD=1");
            const std::string arguments = "--run windows/" + name + (mistaken ? "" : "/twin");
            return start_child(line_for(utf8_path(os::executable_path()), arguments));
          }
          use_device();
          CUstream stream = make_stream();
          CHECK(cuStreamDestroy(stream));
          if (mistaken) EXPECT(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
        });
  }
}

}  // namespace

SCENARIOS {
  declare_loading();
  declare_children();
}
