#include "runtime/base/os/windows/injection.hpp"

#include <array>
#include <optional>

#include "runtime/base/os/windows/pe.hpp"

extern "C" {
NTSYSAPI NTSTATUS NTAPI NtOpenProcessToken(HANDLE, ACCESS_MASK, HANDLE*);
NTSYSAPI NTSTATUS NTAPI NtQueryInformationToken(HANDLE, TOKEN_INFORMATION_CLASS, void*, ULONG,
                                                ULONG*);
}

namespace cuguard::os {
namespace {

using View = std::unique_ptr<void, decltype(&UnmapViewOfFile)>;

std::wstring note_name(DWORD pid) { return L"Local\\cuguard-note-" + std::to_wstring(pid); }

// Returns false if the process has a note already. The only handle to it is given to the process,
// so the note is gone before the process id can be reused.
bool leave_note(HANDLE process, const std::vector<std::string>& entries) {
  std::string text;
  for (const std::string& entry : entries) text += entry + '\0';
  text += '\0';
  const std::wstring name = note_name(GetProcessId(process));
  SetLastError(ERROR_SUCCESS);
  const Handle note = own(CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, 0,
                                             static_cast<DWORD>(text.size()), name.c_str()));
  if (GetLastError() == ERROR_ALREADY_EXISTS) return false;
  const View view(MapViewOfFile(note.get(), FILE_MAP_WRITE, 0, 0, 0), UnmapViewOfFile);
  if (view) text.copy(static_cast<char*>(view.get()), text.size());
  HANDLE in_child = nullptr;
  DuplicateHandle(GetCurrentProcess(), note.get(), process, &in_child, FILE_MAP_READ, FALSE, 0);
  return true;
}

template <class Value>
bool read(HANDLE process, std::uintptr_t address, Value& value) {
  return ReadProcessMemory(process, reinterpret_cast<void*>(address), &value, sizeof value,
                           nullptr) != FALSE;
}

struct Program {
  std::uintptr_t base = 0;
  std::uintptr_t headers_address = 0;
  IMAGE_NT_HEADERS64 headers{};
};

std::optional<Program> find_program(HANDLE process) {
  PROCESS_BASIC_INFORMATION facts{};
  NtQueryInformationProcess(process, ProcessBasicInformation, &facts, sizeof facts, nullptr);
  constexpr std::size_t image_base = 0x10;  // a field that winternl.h leaves unnamed
  const auto peb = reinterpret_cast<std::uintptr_t>(facts.PebBaseAddress);
  Program program;
  IMAGE_DOS_HEADER start;
  if (!read(process, peb + image_base, program.base) || !read(process, program.base, start)) {
    return std::nullopt;
  }
  program.headers_address = program.base + start.e_lfanew;
  if (!read(process, program.headers_address, program.headers)) return std::nullopt;
  return program;
}

bool runs_x64_code(HANDLE process, const Program& program) {
  if (program.headers.FileHeader.Machine == IMAGE_FILE_MACHINE_AMD64) return true;
  // A .NET program for any processor has 32-bit headers, and runs as the machine's own kind.
  USHORT emulated = 0;
  USHORT machine = 0;
  return IsWow64Process2(process, &emulated, &machine) != FALSE &&
         emulated == IMAGE_FILE_MACHINE_UNKNOWN && machine == IMAGE_FILE_MACHINE_AMD64;
}

// Enough of a token to tell a sandbox or another user from this process.
std::string privileges_of(HANDLE process) {
  HANDLE opened = nullptr;
  NtOpenProcessToken(process, TOKEN_QUERY, &opened);
  const Handle token = own(opened);
  std::string privileges;
  for (const auto kind : {TokenUser, TokenIntegrityLevel, TokenRestrictedSids}) {
    alignas(void*) std::array<char, 256> answer{};
    ULONG size = 0;
    NtQueryInformationToken(token.get(), kind, answer.data(), answer.size(), &size);
    // The identifiers follow a pointer to them.
    privileges += std::to_string(size);
    privileges.append(answer.begin() + sizeof(SID_AND_ATTRIBUTES), answer.end());
  }
  return privileges;
}

// Such a process gets no added import, since one that fails to load would keep it from starting.
bool may_refuse_library(HANDLE process) {
  PROCESS_MITIGATION_BINARY_SIGNATURE_POLICY signatures{};
  GetProcessMitigationPolicy(process, ProcessSignaturePolicy, &signatures, sizeof signatures);
  constexpr DWORD signed_only = 0b11;  // by Microsoft, or by its store
  return (signatures.Flags & signed_only) != 0 ||
         privileges_of(process) != privileges_of(GetCurrentProcess());
}

// An import's name is in the child's code page, of which only ASCII is sure.
std::optional<std::string> as_import_name(const std::wstring& library) {
  const std::wstring short_path = text_from(
      [&](wchar_t* to, DWORD size) { return GetShortPathNameW(library.c_str(), to, size); });
  if (short_path.empty()) return std::nullopt;  // the file has gone
  for (const std::wstring& path : {library, short_path}) {
    std::string name = to_utf8(path);
    if (name.size() == path.size() && name.size() < MAX_PATH) return name;
  }
  return std::nullopt;
}

// Gives the program a new list of imports with the library at its head. The library then starts
// before the program's own libraries, and ends after them.
bool add_first_import(HANDLE process, Program program, const std::string& name) {
  IMAGE_OPTIONAL_HEADER64& optional = program.headers.OptionalHeader;
  IMAGE_DATA_DIRECTORY* directories = optional.DataDirectory;
  IMAGE_DATA_DIRECTORY& imports = directories[IMAGE_DIRECTORY_ENTRY_IMPORT];
  // The loader ignores a .NET program's imports, and needs the IAT entry to find moved ones.
  if (optional.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC || imports.VirtualAddress == 0 ||
      optional.NumberOfRvaAndSizes <= IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR ||
      directories[IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].VirtualAddress != 0 ||
      directories[IMAGE_DIRECTORY_ENTRY_IAT].VirtualAddress == 0) {
    return false;
  }
  std::vector<IMAGE_IMPORT_DESCRIPTOR> list(1);
  for (std::uintptr_t next = program.base + imports.VirtualAddress;; next += sizeof list[0]) {
    if (!read(process, next, list.emplace_back())) return false;
    if (list.back().Name == 0) break;
  }

  // It asks for the first export, whichever that is, only so that the library is loaded.
  struct Import {
    std::uint64_t requests[2] = {IMAGE_ORDINAL_FLAG64 | 1, 0};
    std::uint64_t slots[2] = {IMAGE_ORDINAL_FLAG64 | 1, 0};
    char name[MAX_PATH] = {};
  } import;
  name.copy(import.name, MAX_PATH - 1);
  const auto list_size = static_cast<DWORD>(list.size() * sizeof list[0]);
  auto* block =
      static_cast<char*>(allocate_above(process, program.base, sizeof import + list_size));
  if (block == nullptr) return false;
  const auto offset_of = [&](std::size_t within_block) {
    return static_cast<DWORD>(reinterpret_cast<std::uintptr_t>(block + within_block) -
                              program.base);
  };
  list[0].OriginalFirstThunk = offset_of(offsetof(Import, requests));
  list[0].FirstThunk = offset_of(offsetof(Import, slots));
  list[0].Name = offset_of(offsetof(Import, name));
  imports = {offset_of(sizeof import), list_size};
  directories[IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT] = {};  // it would be used in place of the list

  auto* headers = reinterpret_cast<void*>(program.headers_address);
  const auto write = [&](void* to, const void* from, std::size_t size) {
    return WriteProcessMemory(process, to, from, size, nullptr) != FALSE;
  };
  DWORD protection = 0;
  const auto protect = [&](DWORD wanted) {
    return VirtualProtectEx(process, headers, sizeof program.headers, wanted, &protection) != FALSE;
  };
  if (!write(block, &import, sizeof import) ||
      !write(block + sizeof import, list.data(), list_size) || !protect(PAGE_READWRITE)) {
    return false;
  }
  const bool written = write(headers, &program.headers, sizeof program.headers);
  protect(protection);
  return written;
}

// The call is made after the program's own libraries have started, and before its entry point.
bool queue_load(HANDLE process, HANDLE thread, const std::wstring& library) {
  const std::size_t size = (library.size() + 1) * sizeof(wchar_t);
  void* path = VirtualAllocEx(process, nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  // Windows maps kernel32 at the same address in every process.
  auto* load =
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"kernel32"), "LoadLibraryW"));
  return path != nullptr &&
         WriteProcessMemory(process, path, library.c_str(), size, nullptr) != FALSE &&
         QueueUserAPC(reinterpret_cast<PAPCFUNC>(load), thread,
                      reinterpret_cast<ULONG_PTR>(path)) != 0;
}

}  // namespace

Injection inject(HANDLE process, HANDLE thread, const std::wstring& library,
                 const std::vector<std::string>& note) {
  const std::optional<Program> program = find_program(process);
  if (!program) return Injection::failed;
  if (!runs_x64_code(process, *program)) return Injection::other_architecture;
  if (!leave_note(process, note)) return Injection::done;
  const auto name = may_refuse_library(process) ? std::nullopt : as_import_name(library);
  const bool done =
      (name && add_first_import(process, *program, *name)) || queue_load(process, thread, library);
  return done ? Injection::done : Injection::failed;
}

std::vector<std::string> read_note_from_parent() {
  const Handle note =
      own(OpenFileMappingW(FILE_MAP_READ, FALSE, note_name(GetCurrentProcessId()).c_str()));
  const View view(note ? MapViewOfFile(note.get(), FILE_MAP_READ, 0, 0, 0) : nullptr,
                  UnmapViewOfFile);
  std::vector<std::string> entries;
  for (const auto* next = static_cast<const char*>(view.get()); next != nullptr && *next != 0;) {
    next += entries.emplace_back(next).size() + 1;
  }
  return entries;
}

}  // namespace cuguard::os
