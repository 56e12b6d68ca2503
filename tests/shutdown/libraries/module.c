// What makes a library an extension. The hosts call its functions through ctypes, which also works
// on free-threaded interpreters, where the stable ABI cannot be imported.
#include <Python.h>

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "extension"};

PyMODINIT_FUNC PyInit_extension(void) { return PyModuleDef_Init(&definition); }
