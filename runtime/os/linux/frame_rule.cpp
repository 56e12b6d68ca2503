// Follows section 6.4 of DWARF 5, and the Linux Standard Base on .eh_frame.
#include "runtime/os/linux/frame_rule.hpp"

#include <array>
#include <cstring>
#include <optional>
#include <string_view>

// libgcc_s exports this, but no installed header declares it.
struct EhBases {
  void* text;
  void* data;
  void* function;
};
extern "C" const std::uint8_t* _Unwind_Find_FDE(void* address, EhBases* bases);

namespace cuguard::os {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t frame_pointer = 6, stack_pointer = 7;
constexpr auto without_information = FrameRule::Kind::outermost;
#elif defined(__aarch64__)
constexpr std::uint64_t frame_pointer = 29, stack_pointer = 31;
// The return from a signal handler has none here, and libgcc knows it by its instructions.
constexpr auto without_information = FrameRule::Kind::unusual;
#endif

enum Operation : std::uint8_t {
  nop = 0x00,
  advance_loc1 = 0x02,
  advance_loc2 = 0x03,
  advance_loc4 = 0x04,
  offset_extended = 0x05,
  restore_extended = 0x06,
  undefined = 0x07,
  same_value = 0x08,
  in_register = 0x09,
  remember_state = 0x0a,
  restore_state = 0x0b,
  def_cfa = 0x0c,
  def_cfa_register = 0x0d,
  def_cfa_offset = 0x0e,
  offset_extended_sf = 0x11,
  negate_ra_state = 0x2d,
  gnu_args_size = 0x2e,
  // These three carry an operand in their low six bits.
  advance_loc = 0x40,
  offset = 0x80,
  restore = 0xc0,
};

struct Reader {
  const std::uint8_t* next;
  const std::uint8_t* end = nullptr;

  // Starts on a length-prefixed entry.
  explicit Reader(const std::uint8_t* entry) : next(entry) {
    const auto length = fixed<std::uint32_t>();
    end = next + length;
  }

  template <class Number>
  Number fixed() {
    Number value;
    std::memcpy(&value, next, sizeof value);
    next += sizeof value;
    return value;
  }

  std::uint64_t leb128(bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const std::uint64_t byte = *next++;
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return is_signed && byte >= 0x40 ? value | ~0ULL << (shift + 7) : value;
    }
    return value;
  }

  std::int64_t signed_leb128() { return static_cast<std::int64_t>(leb128(true)); }

  bool skip_pointer(std::uint8_t encoding) {
    constexpr std::array<std::uint8_t, 8> sizes{8, 0, 2, 4, 8};
    constexpr std::uint8_t aligned = 0x50;
    next += sizes[encoding & 7];
    return sizes[encoding & 7] != 0 && encoding != aligned;
  }
};

// The entry that many functions' entries share.
struct Common {
  Reader program;
  std::uint64_t code_factor = 0;
  std::int64_t data_factor = 0;
  std::uint64_t return_register = 0;
  std::uint8_t pointer_encoding = 0;
};

std::optional<Common> read_common(const std::uint8_t* entry) {
  Common common{Reader(entry)};
  Reader& reader = common.program;
  reader.fixed<std::uint32_t>();
  const auto version = reader.fixed<std::uint8_t>();
  const std::string_view augmentation = reinterpret_cast<const char*>(reader.next);
  reader.next += augmentation.size() + 1;
  if ((version != 1 && version != 3) || !augmentation.starts_with('z')) return std::nullopt;
  common.code_factor = reader.leb128();
  common.data_factor = reader.signed_leb128();
  common.return_register = reader.leb128();
  reader.leb128();
  for (const char letter : augmentation.substr(1)) {
    if (letter == 'B') continue;
    const auto encoding = reader.fixed<std::uint8_t>();
    if (letter == 'R') common.pointer_encoding = encoding;
    const bool known =
        letter == 'R' || letter == 'L' || (letter == 'P' && reader.skip_pointer(encoding));
    if (!known) return std::nullopt;
  }
  return common;
}

// Where a register is saved, in bytes from the CFA. No real slot is at or above it.
constexpr std::int64_t not_saved = 0, lost = 1, elsewhere = 2;

struct Row {
  std::uint64_t cfa_register = 0;
  std::uint64_t cfa_offset = 0;
  std::int64_t frame_slot = not_saved;
  std::int64_t return_slot = not_saved;
  std::int64_t stack_slot = not_saved;
};

class Machine {
 public:
  Machine(const Common& common, std::uint64_t bytes_into_function)
      : common_(common), target_(bytes_into_function) {}

  std::optional<Row> run(Reader function_program) {
    if (!execute(common_.program)) return std::nullopt;
    initial_ = row_;
    return execute(function_program) ? std::optional(row_) : std::nullopt;
  }

 private:
  bool execute(Reader program) {
    while (program.next < program.end && location_ <= target_) {
      if (!step(program)) return false;
    }
    return true;
  }

  std::int64_t& slot(Row& row, std::uint64_t number) {
    if (number == common_.return_register) return row.return_slot;
    if (number == stack_pointer) return row.stack_slot;
    return number == frame_pointer ? row.frame_slot : other_slot_;
  }

  bool advance(std::uint64_t units) {
    location_ += units * common_.code_factor;
    return true;
  }

  bool step(Reader& program) {
    const auto byte = program.fixed<std::uint8_t>();
    const bool packed = byte >= advance_loc;
    const auto operand = [&] { return packed ? byte & 0x3fU : program.leb128(); };
    switch (packed ? byte & 0xc0 : byte) {
      case advance_loc:
        return advance(operand());
      case advance_loc1:
        return advance(program.fixed<std::uint8_t>());
      case advance_loc2:
        return advance(program.fixed<std::uint16_t>());
      case advance_loc4:
        return advance(program.fixed<std::uint32_t>());
      case offset:
      case offset_extended:
      case offset_extended_sf: {
        std::int64_t& saved = slot(row_, operand());
        saved = static_cast<std::int64_t>(program.leb128(byte == offset_extended_sf)) *
                common_.data_factor;
        if (saved >= 0) saved = elsewhere;
        return true;
      }
      case restore:
      case restore_extended: {
        const std::uint64_t number = operand();
        slot(row_, number) = slot(initial_, number);
        return true;
      }
      case undefined:
      case same_value:
        slot(row_, operand()) = byte == undefined ? lost : not_saved;
        return true;
      case in_register:
        slot(row_, operand()) = elsewhere;
        program.leb128();
        return true;
      case remember_state:
        if (depth_ == remembered_.size()) return false;
        remembered_[depth_++] = row_;
        return true;
      case restore_state:
        if (depth_ == 0) return false;
        row_ = remembered_[--depth_];
        return true;
      case def_cfa:
      case def_cfa_register:
      case def_cfa_offset:
        if (byte != def_cfa_offset) row_.cfa_register = operand();
        if (byte != def_cfa_register) row_.cfa_offset = operand();
        return true;
      case gnu_args_size:
        operand();
        return true;
      case nop:
      case negate_ra_state:  // every return address is stripped of its signature
        return true;
      default:
        return false;
    }
  }

  const Common& common_;
  const std::uint64_t target_;
  std::uint64_t location_ = 0;
  Row row_;
  Row initial_;
  std::array<Row, 4> remembered_;
  std::size_t depth_ = 0;
  std::int64_t other_slot_ = 0;
};

std::optional<std::uint16_t> as_words(std::int64_t bytes) {
  if (bytes < 0 || bytes % 8 != 0 || bytes / 8 > UINT16_MAX) return std::nullopt;
  return bytes / 8;
}

FrameRule as_rule(const Row& row) {
  using enum FrameRule::Kind;
  if (row.return_slot == lost) return {.kind = outermost};
  const auto cfa = as_words(static_cast<std::int64_t>(row.cfa_offset));
  const auto return_address = as_words(-row.return_slot);
  const auto saved_frame = as_words(-row.frame_slot);
  const bool plain = cfa && return_address.value_or(0) != 0 && saved_frame &&
                     row.stack_slot == not_saved &&
                     (row.cfa_register == stack_pointer || row.cfa_register == frame_pointer);
  if (!plain) return {};
  return {*cfa, *return_address, *saved_frame,
          row.cfa_register == stack_pointer ? from_stack_pointer : from_frame_pointer};
}

}  // namespace

FrameRule read_frame_rule(std::uintptr_t address) {
  EhBases bases{};
  const std::uint8_t* entry = _Unwind_Find_FDE(reinterpret_cast<void*>(address), &bases);
  if (entry == nullptr) return {.kind = without_information};
  Reader program(entry);
  const std::uint8_t* link = program.next;
  const auto common = read_common(link - program.fixed<std::int32_t>());
  if (!common || !program.skip_pointer(common->pointer_encoding)) return {};
  program.skip_pointer(common->pointer_encoding);
  const std::uint64_t augmentation_size = program.leb128();
  program.next += augmentation_size;
  const auto start = reinterpret_cast<std::uintptr_t>(bases.function);
  const auto row = Machine(*common, address - start).run(program);
  return row ? as_rule(*row) : FrameRule{};
}

}  // namespace cuguard::os
