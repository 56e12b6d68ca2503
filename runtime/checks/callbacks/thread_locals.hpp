// The destructors of C++ thread-locals. The main thread's run after Py_Finalize, and a worker's can
// overlap it, because before 3.13 Thread.join() does not wait for them. All of them run; one is
// abandoned only at the moment it asks for a GIL that it can no longer have.
#pragma once

namespace cuguard::callbacks {

// `module` is any address in the module that registered the destructor.
void run_thread_local_destructor(void (*destructor)(void*), void* object, const void* module);

}  // namespace cuguard::callbacks
