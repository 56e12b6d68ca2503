// Where the Python interpreter is in its life.
//
// Py_Finalize runs pending calls, then the atexit handlers, then drops the handlers, and only then
// stops other threads from taking the GIL. The gate closes when its own handler is dropped.
#pragma once

#include <cstdint>

#include "runtime/gate/python_api.hpp"
#include "runtime/os/modules.hpp"

namespace cuguard::gate {

enum class Phase {
  open,
  closing,  // callbacks that began earlier may still take the GIL
  closed,
};

Phase interpreter_phase(const PythonApi& python);

// Advances with each further Py_Initialize, as noticed by interpreter_phase().
std::uint32_t interpreter_life();

// Whether this thread can take the GIL although the gate is not open.
bool keeps_gil_access(const PythonApi& python);

// Arranges for the gate to close before finalization. Cheap once that is arranged.
void watch_interpreter(const PythonApi& python);

void forget_interpreter_in(const os::Module& unloading);

}  // namespace cuguard::gate
