// Direct linking: each entry point is exported as a jump to its first hook. The jump is written in
// assembly because it then needs no parameter list.
#include "interpose/elf/assembly.hpp"

#define HOOK(symbol, ...) asm(EXPORTED_FUNCTION(symbol, JUMP_THROUGH(cuguard_hook_##symbol)));
#include "interpose/for_each_entry.inc"
