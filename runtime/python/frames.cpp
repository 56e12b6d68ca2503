#include "runtime/python/frames.hpp"

#include <cstring>
#include <thread>

#include "runtime/base/os/threads.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::python {

namespace {

using Object = const std::uint8_t*;

// Spread out, so that threads seldom write to the same cache line.
struct alignas(64) ReaderCount {
  std::atomic<int> count{0};
};
constinit std::array<ReaderCount, 64> reader_counts;

template <class Value = Object>
Value field(Object object, std::ptrdiff_t offset) {
  Value value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

// One frame's code object, and how far into it the frame has come.
struct Position {
  const Layout& layout;
  Object code;
  std::int64_t byte_offset;

  Object file() const { return field(code, layout.code_file); }
  Object name() const { return field(code, layout.code_file + 8); }
  int first_line() const { return field<int>(code, layout.code_first_line); }
  std::size_t size_of(Object sized) const {
    return field<std::size_t>(sized, 16 + layout.header_growth());
  }
  std::span<const std::uint8_t> line_table() const {
    const Object bytes = field(code, layout.code_line_table);
    return {bytes + 32 + layout.header_growth(), size_of(bytes)};
  }
};

std::int64_t byte_offset(const Layout& layout, Object frame, Object code) {
  if (layout.code_instructions == absent) {
    return std::int64_t{field<int>(frame, layout.frame_instruction)} * (layout.minor == 9 ? 1 : 2);
  }
  Object instructions = code + layout.code_instructions;
  if (layout.frame_copy_index != absent) {
    const int copy = field<int>(frame, layout.frame_copy_index);
    if (copy != 0) instructions = field(field(code, layout.code_copies), 8 + 8 * copy);
  }
  return field(frame, layout.frame_instruction) - instructions;
}

template <class Visit>
std::size_t walk(const Layout& layout, const void* code_type, const void* state, std::size_t depth,
                 Visit visit) {
  constexpr std::uint8_t first_internal_owner = 3;
  constexpr std::uintptr_t reference_tag = 3;  // from 3.14
  Object frame = field(static_cast<Object>(state), layout.thread_frame);
  if (frame != nullptr && layout.cframe_frame != absent) frame = field(frame, layout.cframe_frame);
  std::size_t count = 0;
  for (; frame != nullptr && count < depth; frame = field(frame, layout.frame_previous)) {
    if (layout.frame_owner != absent && frame[layout.frame_owner] >= first_internal_owner) continue;
    const auto code =
        reinterpret_cast<Object>(field<std::uintptr_t>(frame, layout.frame_code) & ~reference_tag);
    if (code == nullptr || field(code, 8 + layout.header_growth()) != code_type) break;
    const Position position{layout, code, byte_offset(layout, frame, code)};
    // From 3.13 a call of a class, once it is hot, adds a frame with "__init__" for both.
    if (position.file() != position.name()) visit(count++, position);
  }
  return count;
}

// The last eight bytes of a compact ASCII string before 3.12; of its header too, if it is short.
std::uint64_t string_tail(const Position& position, Object string) {
  constexpr int state = 32, text = 48, compact_ascii = 0x60;
  if ((string[state] & compact_ascii) != compact_ascii) return 0;
  return field<std::uint64_t>(string + text + position.size_of(string), -8);
}

// A freed code object's address is soon another's, so the address alone does not identify it.
void identify(const Position& position, WordHash& hash) {
  const auto address = reinterpret_cast<std::uintptr_t>(position.code);
  if (position.layout.code_version != absent) {
    const std::uint64_t version = field<std::uint32_t>(position.code, position.layout.code_version);
    return hash.add(address, version << 32 ^ position.byte_offset);
  }
  const auto table = position.line_table();
  hash.add(address ^ table.size() << 48,
           static_cast<std::uint64_t>(position.first_line()) << 32 ^ position.byte_offset);
  hash.add(string_tail(position, position.file()), string_tail(position, position.name()));
  if (table.size() >= 8) {
    hash.add(field<std::uint64_t>(table.data(), 0), field<std::uint64_t>(&table.back(), -7));
  } else {
    for (const std::uint8_t byte : table) hash.add(byte, 0);
  }
}

// Instantiated for each layout, so that the offsets are compile-time constants.
template <std::size_t index = 0>
[[gnu::flatten]] std::size_t hash_frames(const Api& api, const void* state, std::size_t depth,
                                         WordHash& hash) {
  if constexpr (index + 1 < layouts.size()) {
    if (api.layout != &layouts[index]) return hash_frames<index + 1>(api, state, depth, hash);
  }
  WordHash in_register = hash;
  const std::size_t count =
      walk(layouts[index], api.code_type, state, depth,
           [&](std::size_t, const Position& position) { identify(position, in_register); });
  hash = in_register;
  return count;
}

void copy_string(const Api& api, Object string, std::span<char> utf8) {
  const std::ptrdiff_t length = api.string_length(string);
  std::size_t size = 0;
  for (std::ptrdiff_t i = 0; i < length && size + 5 <= utf8.size(); ++i) {
    const char32_t code = api.string_character(string, i);
    // Python keeps a file name's undecodable bytes as these surrogates.
    const bool raw_byte = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff);
    int following = raw_byte ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    utf8[size++] = static_cast<char>(raw_byte ? code : 0xff80 >> following | code >> 6 * following);
    while (following-- > 0) utf8[size++] = static_cast<char>(0x80 | (code >> 6 * following & 0x3f));
  }
  utf8[size] = '\0';
}

// In Phase::closed, Py_Finalize may free the PyThreadState of any thread but its own.
bool state_is_alive(const Api& api, std::uint32_t tid) {
  if (current_phase(api) != Phase::closed) return true;
  const bool own = tid == os::thread_id();
  return (own && api.is_attached()) ||
         (tid == os::first_thread_id() && (!own || keeps_gil_access(api)));
}

}  // namespace

const void* thread_state() {
  const Api* api = bound_api;
  return api != nullptr ? api->own_thread_state() : nullptr;
}

void protect_frames_of(std::uint32_t tid) {
  // The first thread is the one that finalizes, so a program without others is left untouched.
  const Api* api = bound_api;
  if (api != nullptr && tid != os::first_thread_id()) watch_interpreter(*api);
}

void wait_for_frame_readers() {
  for (const ReaderCount& readers : reader_counts) {
    while (readers.count != 0) std::this_thread::yield();
  }
}

void forget_frame_readers() {
  for (ReaderCount& readers : reader_counts) readers.count = 0;
}

FrameReader::FrameReader(const void* state, std::uint32_t tid) {
  const Api* api = bound_api;
  if (api == nullptr || state == nullptr || api->code_type == nullptr) return;
  // The count is raised before state_is_alive(), so either that sees Phase::closed, or
  // wait_for_frame_readers() sees the count. Readers that begin in Phase::closed are not counted,
  // or they could delay it for ever. Nor is the main thread, which finalizes, on its own frames.
  const bool is_finalizer = tid == os::thread_id() && tid == os::first_thread_id();
  if (!is_finalizer && current_phase(*api) != Phase::closed) {
    readers_ = &reader_counts[tid % reader_counts.size()].count;
    ++*readers_;
  }
  if (!state_is_alive(*api, tid)) return;
  api_ = api;
  state_ = state;
}

FrameReader::~FrameReader() {
  if (readers_ != nullptr) readers_->fetch_sub(1, std::memory_order_release);
}

std::size_t FrameReader::add_to(WordHash& hash, std::size_t depth) const {
  return api_ != nullptr ? hash_frames(*api_, state_, depth, hash) : 0;
}

std::size_t FrameReader::copy(std::span<Frame> frames) const {
  if (api_ == nullptr) return 0;
  return walk(*api_->layout, api_->code_type, state_, frames.size(),
              [&](std::size_t i, const Position& position) {
                copy_string(*api_, position.name(), frames[i].function);
                copy_string(*api_, position.file(), frames[i].file);
                frames[i].line = line_at(position.layout.minor, position.line_table(),
                                         position.first_line(), position.byte_offset);
              });
}

os::AddressRange interpreter_code() {
  const Api* api = bound_api;
  return api != nullptr ? api->code : os::AddressRange{};
}

}  // namespace cuguard::python
