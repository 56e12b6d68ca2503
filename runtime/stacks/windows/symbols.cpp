#include "runtime/stacks/symbols.hpp"

#include "runtime/base/locked.hpp"
#include "runtime/stacks/windows/symbol_readers.hpp"

namespace cuguard::os {
namespace {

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

// Shared by all symbolizers, so that what one learns before the exit serves another during it.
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
