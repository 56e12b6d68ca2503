#include "runtime/stacks/symbols.hpp"

#include "runtime/base/locked.hpp"
#include "runtime/stacks/windows/pdb_symbols.hpp"

namespace cuguard::os {
namespace {

struct ImageSymbols {
  bool names_a_pdb = false;
  std::map<std::uint64_t, std::string> functions;  // by offset; an empty name ends a section
};

// Empty unless all of them are in the file.
template <class Record>
std::vector<Record> read(HANDLE file, std::uint64_t position, std::uint64_t count = 1) {
  const std::uint64_t size = count * sizeof(Record);
  if (position + size > GetFileSize(file, nullptr)) return {};
  std::vector<Record> records(count);
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(position);
  DWORD got = 0;
  ReadFile(file, records.data(), static_cast<DWORD>(size), &got, &place);
  if (got != size) records.clear();
  return records;
}

bool names_a_pdb(HANDLE file, const IMAGE_NT_HEADERS64& headers,
                 const std::vector<IMAGE_SECTION_HEADER>& sections) {
  const auto& debug = headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_DEBUG];
  for (const IMAGE_SECTION_HEADER& section : sections) {
    const DWORD within = debug.VirtualAddress - section.VirtualAddress;
    if (within >= section.SizeOfRawData) continue;
    return std::ranges::any_of(
        read<IMAGE_DEBUG_DIRECTORY>(file, section.PointerToRawData + within,
                                    debug.Size / sizeof(IMAGE_DEBUG_DIRECTORY)),
        [](const auto& entry) { return entry.Type == IMAGE_DEBUG_TYPE_CODEVIEW; });
  }
  return false;
}

std::string name_of(const IMAGE_SYMBOL& symbol, const std::vector<char>& long_names) {
  const auto up_to_nul = [](const char* text, std::size_t most) {
    return std::string(text, strnlen(text, most));
  };
  if (symbol.N.Name.Short != 0) {
    return up_to_nul(reinterpret_cast<const char*>(symbol.N.ShortName), IMAGE_SIZEOF_SHORT_NAME);
  }
  const std::size_t start = std::min<std::size_t>(symbol.N.Name.Long, long_names.size());
  return up_to_nul(long_names.data() + start, long_names.size() - start);
}

// Reads the COFF symbol table that mingw leaves in the file, and that DbgHelp ignores.
ImageSymbols read_image_symbols(HANDLE file) {
  const auto start = read<IMAGE_DOS_HEADER>(file, 0);
  const auto position = static_cast<DWORD>(start.empty() ? 0 : start[0].e_lfanew);
  const auto headers = read<IMAGE_NT_HEADERS64>(file, position);
  if (headers.empty() || headers[0].OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC)
    return {};
  const IMAGE_FILE_HEADER& layout = headers[0].FileHeader;
  const auto sections = read<IMAGE_SECTION_HEADER>(
      file, position + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) + layout.SizeOfOptionalHeader,
      layout.NumberOfSections);
  ImageSymbols found{.names_a_pdb = names_a_pdb(file, headers[0], sections)};

  const auto symbols =
      read<IMAGE_SYMBOL>(file, layout.PointerToSymbolTable, layout.NumberOfSymbols);
  if (symbols.empty()) return found;
  const std::uint64_t names_start =
      layout.PointerToSymbolTable + symbols.size() * sizeof(IMAGE_SYMBOL);
  const auto names_size = read<DWORD>(file, names_start);
  const auto names = read<char>(file, names_start, names_size.empty() ? 0 : names_size[0]);
  for (std::size_t index = 0; index < symbols.size(); ++index) {
    const IMAGE_SYMBOL& symbol = symbols[index];
    index += symbol.NumberOfAuxSymbols;
    const auto section = static_cast<std::size_t>(symbol.SectionNumber - 1);
    if (!ISFCN(symbol.Type) || section >= sections.size()) continue;
    found.functions[sections[section].VirtualAddress + symbol.Value] = name_of(symbol, names);
  }
  for (const IMAGE_SECTION_HEADER& section : sections) {
    found.functions.try_emplace(section.VirtualAddress + section.Misc.VirtualSize);
  }
  return found;
}

decltype(ModuleFile::stamp) stamp_of(const Handle& file) {
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!file || GetFileInformationByHandle(file.get(), &facts) == FALSE) return {};
  return {std::uint64_t{facts.nFileIndexHigh} << 32 | facts.nFileIndexLow, facts.nFileSizeLow,
          facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime};
}

struct Reader {
  ImageSymbols image;
  std::map<std::uint64_t, FrameRecord> answers_from_pdb;
};

// Shared by all Symbolizers, so that reports at exit can use what read_symbols_ahead() found.
struct Readers : std::map<ModuleFile, Reader> {};

FrameRecord look_up(const ModuleFile& file, std::uint64_t offset) {
  const Locked<Readers> readers;
  const auto [entry, is_new] = readers->try_emplace(file);
  auto& [image, answers] = entry->second;
  if (is_new) {
    const Handle opened = open_file(file.path, GENERIC_READ, OPEN_EXISTING);
    if (opened && stamp_of(opened) == file.stamp) image = read_image_symbols(opened.get());
  }
  if (image.names_a_pdb && !answers.contains(offset)) {
    if (auto frame = frame_from_pdb(file.path, offset)) answers[offset] = std::move(*frame);
  }
  const auto answer = answers.find(offset);
  if (answer != answers.end() && !answer->second.function.empty()) return answer->second;
  const auto after = image.functions.upper_bound(offset);
  if (after == image.functions.begin()) return {};
  return {.function = demangle(std::prev(after)->second.c_str())};
}

}  // namespace

ModuleFile file_of(const Module& module) {
  return {module.path, stamp_of(open_file(module.path, FILE_READ_ATTRIBUTES, OPEN_EXISTING))};
}

std::vector<FrameRecord> Symbolizer::frames_at(const ModuleFile& file, std::uint64_t offset) {
  FrameRecord frame = look_up(file, offset);
  frame.module = file.path;
  frame.offset = offset;
  return {frame};
}

}  // namespace cuguard::os
