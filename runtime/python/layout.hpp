// The fields of 64-bit CPython that a stack is read from. CPython's own functions for that need the
// GIL. Each number is an offsetof from that version's headers.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace cuguard::python {

inline constexpr int absent = -1;

struct Layout {
  int minor;
  int last_minor = minor;  // later versions that kept these offsets
  bool free_threaded = false;

  int thread_frame;           // PyThreadState: frame, cframe or current_frame
  int cframe_frame = absent;  // _PyCFrame: current_frame
  int frame_previous;         // f_back or previous
  int frame_code;             // f_code or f_executable
  int frame_instruction;      // f_lasti; from 3.11 a pointer, prev_instr or instr_ptr
  int frame_owner = absent;
  int frame_copy_index = absent;  // tlbc_index: which thread's copy of the bytecode runs

  int code_first_line;
  int code_version = absent;
  int code_file;  // co_name comes next
  int code_line_table;
  int code_instructions = absent;  // co_code_adaptive
  int code_copies = absent;        // co_tlbc

  // A free-threaded object's header is longer by this much.
  constexpr int header_growth() const { return free_threaded ? 16 : 0; }
};

// clang-format off
inline constexpr std::array<Layout, 8> layouts{{
    {.minor = 9, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,
     .frame_instruction = 104, .code_first_line = 40, .code_file = 104, .code_line_table = 120},
    {.minor = 10, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,
     .frame_instruction = 96, .code_first_line = 40, .code_file = 104, .code_line_table = 120},
    {.minor = 11, .thread_frame = 56, .cframe_frame = 8, .frame_previous = 48, .frame_code = 32,
     .frame_instruction = 56, .code_first_line = 72, .code_file = 112, .code_line_table = 136,
     .code_instructions = 184},
    {.minor = 12, .thread_frame = 56, .cframe_frame = 0, .frame_previous = 8, .frame_code = 0,
     .frame_instruction = 56, .frame_owner = 70, .code_first_line = 68, .code_version = 92,
     .code_file = 112, .code_line_table = 136, .code_instructions = 192},
    {.minor = 13, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_instruction = 56, .frame_owner = 70, .code_first_line = 68, .code_version = 92,
     .code_file = 112, .code_line_table = 136, .code_instructions = 200},
    {.minor = 13, .free_threaded = true, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_instruction = 56, .frame_owner = 70, .code_first_line = 84, .code_version = 108,
     .code_file = 128, .code_line_table = 152, .code_instructions = 216},
    {.minor = 14, .last_minor = 15, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_instruction = 56, .frame_owner = 74, .code_first_line = 68, .code_version = 92,
     .code_file = 112, .code_line_table = 136, .code_instructions = 208},
    {.minor = 14, .last_minor = 15, .free_threaded = true,
     .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_instruction = 56, .frame_owner = 78, .frame_copy_index = 72, .code_first_line = 84,
     .code_version = 108, .code_file = 128, .code_line_table = 152, .code_instructions = 232,
     .code_copies = 224},
}};
// clang-format on

// The source line at an offset into the bytecode, by a code object's line table in
// Python 3.`minor`. An instruction with no line of its own gets the last line before it.
int line_at(int minor, std::span<const std::uint8_t> table, int first_line,
            std::int64_t byte_offset);

}  // namespace cuguard::python
