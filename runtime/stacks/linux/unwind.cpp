// libunwind walks this process as it would a remote one: every register, table and word of memory
// comes through the accessors below. So a walk cannot fault, and takes no lock.
#include "runtime/stacks/unwind.hpp"

#include <libunwind.h>

#include <new>
#include <utility>

#include "runtime/base/os/linux/system.hpp"
#include "runtime/base/os/pages.hpp"

namespace cuguard::os {
namespace {

#if defined(__x86_64__)
constexpr unw_regnum_t frame_pointer = UNW_X86_64_RBP, program_counter = UNW_X86_64_RIP;
// Whether unw_is_signal_frame is true of the interrupted frame, or of the kernel's before it.
constexpr bool marks_interrupted_frame = true;
constexpr unw_word_t signature_bits = 0;
#elif defined(__aarch64__)
constexpr unw_regnum_t frame_pointer = UNW_AARCH64_X29, program_counter = UNW_AARCH64_PC;
constexpr bool marks_interrupted_frame = false;
constexpr unw_word_t signature_bits = ~unw_word_t{0} << 48;  // of pointer authentication
#endif

constexpr int most_frames = 4096;  // a corrupt stack may go round in a circle

class Walk {
 public:
  // Starts at the caller of `start`.
  explicit Walk(const Frame& start)
      : start_(start), has_frame_(unw_init_remote(&cursor_, address_space(), this) == 0) {}
  ~Walk() { innermost_ = outer_; }
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

  bool has_frame() const { return has_frame_; }
  bool was_interrupted() const { return was_interrupted_; }
  // Inside the instruction that was running, so that a call's own line is found.
  std::uintptr_t address() { return value_of(UNW_REG_IP) - (has_returned_ ? 1 : 0); }

  LiveFrame frame() {
    unw_proc_info_t function{};
    unw_get_proc_info(&cursor_, &function);
    return {function.start_ip, address(), value_of(UNW_REG_SP)};
  }

  void step() {
    const auto is_signal_frame = [&] { return unw_is_signal_frame(&cursor_) > 0; };
    was_interrupted_ = !marks_interrupted_frame && is_signal_frame();
    used_ = 0;
    const int result = unw_step(&cursor_);
    // On aarch64 it ends at a frame pointer of 0, although optimized code may keep data there.
    if (result == 0) unw_set_reg(&cursor_, UNW_REG_IP, peek(slot_of(UNW_REG_IP)) & ~signature_bits);
    has_frame_ = result >= 0 && value_of(UNW_REG_IP) != 0;
    if (marks_interrupted_frame) was_interrupted_ = is_signal_frame();
    has_returned_ = !was_interrupted_;
  }

  // Records where this frame's return address and frame pointer were saved. Optimized code keeps
  // ordinary data in the frame pointer's register, so it counts only if it points up the stack.
  void add_to(UnwindInputs& inputs) {
    const std::uintptr_t base = value_of(frame_pointer);
    if (base - value_of(UNW_REG_SP) < UnwindInputs::reach) {
      const std::uintptr_t slot = slot_of(frame_pointer);
      inputs.add(slot != 0 ? slot : reinterpret_cast<std::uintptr_t>(start_.frame_address));
    }
    // On aarch64 UNW_REG_IP's slot is the link register's, which is not where a signal came.
    const unw_regnum_t ip = was_interrupted_ ? program_counter : unw_regnum_t{UNW_REG_IP};
    if (const std::uintptr_t slot = slot_of(ip)) inputs.add(slot);
  }

  // libunwind allocates a few objects during each unw_step, and frees them in reverse order.
  static void* allocate(std::size_t size) {
    Walk& walk = *innermost_;
    if (walk.used_ + size > walk.arena_.size()) return nullptr;
    return &walk.arena_[std::exchange(walk.used_, walk.used_ + size)];
  }
  static void free(void* object) {
    innermost_->used_ = static_cast<std::byte*>(object) - innermost_->arena_.data();
  }

 private:
  std::uintptr_t value_of(unw_regnum_t number) {
    unw_word_t value = 0;
    unw_get_reg(&cursor_, number, &value);
    return number == UNW_REG_IP ? value & ~signature_bits : value;
  }

  std::uintptr_t slot_of(unw_regnum_t number) {
    unw_save_loc_t place{};
    unw_get_save_loc(&cursor_, number, &place);
    return place.type == UNW_SLT_MEMORY ? place.u.addr : 0;
  }

  static int read_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int,
                           void* walk) {
    const Frame& start = static_cast<Walk*>(walk)->start_;
    const auto returns_to = reinterpret_cast<unw_word_t>(start.return_address);
    // NOLINTNEXTLINE(misc-redundant-expression): the two are different registers on aarch64
    const bool is_address = number == program_counter || number == UNW_REG_IP;
    *value = is_address                ? returns_to - 1
             : number == UNW_REG_SP    ? reinterpret_cast<unw_word_t>(start.caller_stack)
             : number == frame_pointer ? *static_cast<const unw_word_t*>(start.frame_address)
                                       : 0;
    return 0;
  }

  [[gnu::no_sanitize_address, gnu::no_sanitize_thread]] static int read_memory(unw_addr_space_t,
                                                                               unw_word_t address,
                                                                               unw_word_t* value,
                                                                               int, void* self) {
    constexpr std::uintptr_t smallest_page = 4096;
    Walk& walk = *static_cast<Walk*>(self);
    if (!walk.module_.contains(reinterpret_cast<void*>(address)) &&
        !walk.readable_.contains(address)) {
      if (!is_readable(address)) return -UNW_EINVAL;
      const std::uintptr_t page = address & -smallest_page;
      walk.readable_ = {page, page + smallest_page - sizeof *value + 1};
    }
    __builtin_memcpy(value, reinterpret_cast<void*>(address), sizeof *value);
    return 0;
  }

  // Without unwind tables libunwind would guess at the frame; the stack ends there instead.
  static int find_tables(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* found,
                         int with_rules, void* self) {
    Module& module = static_cast<Walk*>(self)->module_;
    const auto* code = reinterpret_cast<const void*>(address);
    if (!module.contains(code)) module = module_of(code).value_or(Module{});
    const int error = unw_get_proc_info_in_range(module.begin, module.end, module.unwind_index, 0,
                                                 0, 0, space, address, found, with_rules, self);
    return error == 0 ? 0 : -UNW_ESTOPUNWIND;
  }

  static unw_addr_space_t address_space() {
    static unw_addr_space_t shared = create_address_space();
    return shared;
  }

  static unw_addr_space_t create_address_space() {
    unw_accessors_t accessors{.find_proc_info = find_tables,
                              .put_unwind_info = [](auto...) {},
                              .get_dyn_info_list_addr = [](auto...) -> int { return -UNW_ENOINFO; },
                              .access_mem = read_memory,
                              .access_reg = read_register,
                              .ptrauth_insn_mask = [](auto...) { return signature_bits; }};
    unw_addr_space_t fresh = unw_create_addr_space(&accessors, 0);
    if (fresh == nullptr) throw std::bad_alloc();
    // libunwind's cache of rules takes a lock, and UnwindCache holds whole stacks anyway.
    unw_set_caching_policy(fresh, UNW_CACHE_NONE);
    return fresh;
  }

  static inline constinit thread_local Walk* innermost_ = nullptr;

  Walk* outer_ = std::exchange(innermost_, this);  // a signal handler may walk during a walk
  Frame start_;
  Module module_;
  AddressRange readable_;
  alignas(16) std::array<std::byte, 64 * UNW_TDEP_LAST_REG> arena_;
  std::size_t used_ = 0;
  unw_cursor_t cursor_;
  bool has_frame_;
  bool has_returned_ = false;
  bool was_interrupted_ = false;
};

}  // namespace

[[gnu::noinline]] std::size_t unwind(std::span<std::uintptr_t> frames, AddressRange hidden,
                                     AddressRange boundary, UnwindInputs& inputs,
                                     const Frame* start) {
  if (frames.empty()) return 0;
  std::size_t count = 0;
  for (Walk walk(start != nullptr ? *start : this_frame()); walk.has_frame(); walk.step()) {
    const std::uintptr_t address = walk.address();
    walk.add_to(inputs);
    if (hidden.contains(address)) continue;
    if (boundary.contains(address)) break;
    frames[count++] = address;
    if (count == frames.size()) break;
  }
  return count;
}

[[gnu::noinline]] std::size_t unwind_interrupted(std::span<std::uintptr_t> frames,
                                                 const void* instruction) {
  const auto first = reinterpret_cast<std::uintptr_t>(instruction);
  std::size_t count = 0;
  for (Walk walk(this_frame()); walk.has_frame() && count < frames.size(); walk.step()) {
    const bool starts = walk.was_interrupted() && walk.address() == first;
    if (count != 0 || starts) frames[count++] = walk.address();
  }
  if (count == 0) frames[count++] = first;
  return count;
}

[[gnu::noinline]] void for_each_live_frame(absl::FunctionRef<void(const LiveFrame&)> visit) {
  Walk walk(this_frame());
  for (int left = most_frames; left > 0 && walk.has_frame(); --left, walk.step())
    visit(walk.frame());
}

void prepare_unwinder() { const Walk first(this_frame()); }

[[gnu::noinline]] bool in_signal_handler() {
  Walk walk(this_frame());
  for (int left = most_frames; left > 0 && walk.has_frame() && !walk.was_interrupted(); --left) {
    walk.step();
  }
  return walk.was_interrupted();
}

}  // namespace cuguard::os

// In place of libunwind's own pools, whose lock a signal handler or a forked child could find held.
// A pool is opaque to its users, and here holds only the size of its objects.
#define UNWI_POOL(step) UNW_PASTE(UNW_PASTE(_UI, UNW_TARGET), __mempool_##step)
extern "C" {
void UNWI_POOL(init)(std::size_t* pool, std::size_t size, std::size_t) {
  *pool = (size + 15) & -16;
}
void* UNWI_POOL(alloc)(std::size_t* pool) { return cuguard::os::Walk::allocate(*pool); }
void UNWI_POOL(free)(std::size_t*, void* object) { cuguard::os::Walk::free(object); }
}
