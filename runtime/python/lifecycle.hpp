// Where the Python interpreter is in its life.
//
// Py_Finalize runs pending calls, then the atexit handlers, then drops the handlers, and only then
// stops other threads from taking the GIL. cuguard registers a handler, and when that is dropped
// "the gate closes": callbacks from the driver may no longer enter Python.
//
// From 3.15 it also waits for interpreter guards (PEP 788) after the handlers, and starts over
// while there are guards, handlers or threads left. The gate closes in the last round.
#pragma once

#include <cstdint>

#include "runtime/python/api.hpp"

namespace cuguard::python {

enum class Phase {
  open,
  closing,  // callbacks that began earlier may still take the GIL
  closed,
};

Phase current_phase(const Api& python);

// Advances with each further Py_Initialize, as noticed by current_phase().
std::uint32_t interpreter_life();

// Whether this thread can take the GIL although the gate is not open.
bool keeps_gil_access(const Api& python);

// Arranges for the gate to close before finalization. Cheap once that is arranged.
void watch_interpreter(const Api& python);

// `wait` is called in the closing phase, on the finalizing thread, which holds the GIL.
void set_closing_wait(void (*wait)(const Api&));

// Whether the thread that thread_identifier() named has Python frames. Needs the GIL.
bool runs_python_code(const Api& python, unsigned long thread);

// For dlclose, with an address in a module whose destructors have run.
void forget_interpreter_at(const void* address);

// Whether this thread holds the GIL. Never on a free-threaded build. Async-signal-safe.
bool holds_gil();

}  // namespace cuguard::python
