#pragma once

#include <windows.h>

// A crash ends the process at once with the exception's code, also inside the loader, which would
// otherwise catch it.
inline void end_at_any_fault() {
  AddVectoredExceptionHandler(FALSE, [](EXCEPTION_POINTERS* exception) -> LONG {
    const DWORD code = exception->ExceptionRecord->ExceptionCode;
    if (code == EXCEPTION_ACCESS_VIOLATION) TerminateProcess(GetCurrentProcess(), code);
    return EXCEPTION_CONTINUE_SEARCH;
  });
}
