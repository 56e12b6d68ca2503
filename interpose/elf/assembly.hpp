// All that the ELF route needs of each processor.
#pragma once

// clang-format off
#define EXPORTED_FUNCTION(name, body)                                                    \
  ".pushsection .text\n.p2align 4\n.globl " #name "\n.type " #name ", %function\n"       \
  #name ":\n.cfi_startproc\n" BRANCH_TARGET body ".cfi_endproc\n"                        \
  ".size " #name ", .-" #name "\n.popsection\n"

// JUMP_TO_CHOICE calls `chooser` with the first two arguments and the return address, then jumps to
// the function that it returns, with all three as they were.
#if defined(__x86_64__)

#define BRANCH_TARGET "endbr64\n"
#define JUMP_THROUGH(pointer) "jmp *" #pointer "(%rip)\n"
#define JUMP_TO_CHOICE(chooser)                                                          \
  "mov (%rsp), %rdx\n"                                                                   \
  "sub $24, %rsp\n.cfi_adjust_cfa_offset 24\n"                                           \
  "mov %rdi, (%rsp)\nmov %rsi, 8(%rsp)\n"                                                \
  "call " #chooser "\n"                                                                  \
  "mov (%rsp), %rdi\nmov 8(%rsp), %rsi\n"                                                \
  "add $24, %rsp\n.cfi_adjust_cfa_offset -24\n"                                          \
  "jmp *%rax\n"

#elif defined(__aarch64__)

#define BRANCH_TARGET "hint #34\n"  // bti c
#define JUMP_THROUGH(pointer) "adrp x16, " #pointer "\nldr x16, [x16, :lo12:" #pointer "]\nbr x16\n"
#define JUMP_TO_CHOICE(chooser)                                                          \
  "mov x2, x30\n"                                                                        \
  "stp x29, x30, [sp, #-32]!\n.cfi_adjust_cfa_offset 32\n"                               \
  ".cfi_rel_offset x29, 0\n.cfi_rel_offset x30, 8\n"                                     \
  "stp x0, x1, [sp, #16]\n"                                                              \
  "bl " #chooser "\n"                                                                    \
  "mov x16, x0\n"                                                                        \
  "ldp x0, x1, [sp, #16]\n"                                                              \
  "ldp x29, x30, [sp], #32\n.cfi_adjust_cfa_offset -32\n"                                \
  ".cfi_restore x29\n.cfi_restore x30\n"                                                 \
  "br x16\n"

#endif
// clang-format on
