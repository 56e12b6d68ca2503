#include "runtime/stacks/windows/pdb_symbols.hpp"
// dbghelp.h needs windows.h first.
#include <dbghelp.h>

#include <absl/cleanup/cleanup.h>
#include <filesystem>
#include <map>

#include "runtime/base/locked.hpp"
#include "runtime/base/os/pause.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/os/windows/pe.hpp"

extern "C" {
NTSYSAPI NTSTATUS NTAPI LdrLockLoaderLock(ULONG flags, ULONG* outcome, ULONG_PTR* cookie);
NTSYSAPI NTSTATUS NTAPI LdrUnlockLoaderLock(ULONG flags, ULONG_PTR cookie);
}

// Not GetProcAddress, which may wait for the loader.
#define DBGHELP(name) reinterpret_cast<decltype(&(name))>(library_.exported(#name))

namespace cuguard::os {
namespace {

// Never blocks on the loader's lock: its holder may be waiting for a lock that the caller holds.
bool loader_is_free() {
  constexpr ULONG only_try = 2;
  constexpr ULONG acquired = 1;
  ULONG outcome = 0;
  ULONG_PTR cookie = 0;
  if (holds_loader_lock()) return false;
  // It is tried again, because every thread that starts or ends holds it briefly.
  for (int tries = 0; tries < 20; ++tries, pause_for(std::chrono::milliseconds(1))) {
    LdrLockLoaderLock(only_try, &outcome, &cookie);
    if (outcome == acquired) return LdrUnlockLoaderLock(0, cookie) == 0;
  }
  return false;
}

// Each module has a session of its own, so none is shared with the host, and each search is only
// of the path in the module and the module's folder, never of a symbol server.
class DbgHelp {
 public:
  FrameRecord frame_at(const std::string& path, std::uint64_t offset) {
    if (!load()) return {};
    const DWORD host_options = DBGHELP(SymGetOptions)();
    const absl::Cleanup restore = [&] { DBGHELP(SymSetOptions)(host_options); };
    DBGHELP(SymSetOptions)(SYMOPT_UNDNAME | SYMOPT_LOAD_LINES | SYMOPT_FAIL_CRITICAL_ERRORS |
                           SYMOPT_NO_PROMPTS | SYMOPT_IGNORE_NT_SYMPATH);
    const Session& session = open(path);
    if (session.base == 0) return {};
    return describe(session.handle(), session.base + offset);
  }

 private:
  struct Session {
    DWORD64 base = 0;
    // Any unique value will do in place of a process.
    HANDLE handle() const { return const_cast<Session*>(this); }
  };

  bool load() {
    if (library_.base == 0) {
      library_.base = reinterpret_cast<std::uintptr_t>(
          LoadLibraryExW(L"dbghelp.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32));
    }
    return library_.base != 0;
  }

  const Session& open(const std::string& path) {
    const auto [entry, is_new] = sessions_.try_emplace(path);
    Session& session = entry->second;
    const std::filesystem::path file = to_wide(path);
    if (is_new &&
        DBGHELP(SymInitializeW)(session.handle(), file.parent_path().c_str(), FALSE) != FALSE) {
      constexpr DWORD64 any_base = 0x10000000;
      session.base = DBGHELP(SymLoadModuleExW)(session.handle(), nullptr, file.c_str(), nullptr,
                                               any_base, 0, nullptr, 0);
      // Without a PDB it would name the nearest export, which is seldom the right function.
      IMAGEHLP_MODULEW64 facts{.SizeOfStruct = sizeof facts};
      DBGHELP(SymGetModuleInfoW64)(session.handle(), session.base, &facts);
      if (facts.SymType == SymNone || facts.SymType == SymExport) {
        DBGHELP(SymCleanup)(session.handle());
        session.base = 0;
      }
    }
    return session;
  }

  FrameRecord describe(HANDLE session, DWORD64 address) const {
    struct {
      SYMBOL_INFOW facts{.SizeOfStruct = sizeof facts, .MaxNameLen = MAX_SYM_NAME};
      wchar_t rest_of_name[MAX_SYM_NAME] = {};
    } symbol;
    FrameRecord frame;
    if (DBGHELP(SymFromAddrW)(session, address, nullptr, &symbol.facts) != FALSE) {
      frame.function = to_utf8(static_cast<const wchar_t*>(symbol.facts.Name));
    }
    IMAGEHLP_LINEW64 line{.SizeOfStruct = sizeof line};
    if (DWORD within = 0; DBGHELP(SymGetLineFromAddrW64)(session, address, &within, &line) != 0) {
      frame.file = to_utf8(line.FileName);
      frame.line = line.LineNumber;
    }
    return frame;
  }

  Image library_{0};
  std::map<std::string, Session> sessions_;
};

}  // namespace

std::optional<FrameRecord> frame_from_pdb(const std::string& module_path, std::uint64_t offset) {
  if (!loader_is_free()) return std::nullopt;
  return Locked<DbgHelp>()->frame_at(module_path, offset);
}

}  // namespace cuguard::os
