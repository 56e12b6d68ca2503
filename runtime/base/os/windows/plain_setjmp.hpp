// Makes longjmp only restore the registers. When setjmp is given a frame, as it is by default,
// longjmp also unwinds the frames that it leaves and runs their destructors.
#pragma once

#include <csetjmp>

#undef setjmp
#define setjmp(buffer) _setjmp((buffer), nullptr)
