// PTX has the kernels that it declares, and any other image has a kernel of any name. A library
// is a module that no context owns.
#pragma once

#include <map>
#include <string>

#include "action.hpp"
#include "call.hpp"

namespace fake {

struct Module;

// Serves as CUfunction and as CUkernel: a launch takes either.
struct Function {
  std::string name;
  Kernel kernel = Kernel::unknown;
  Module* module = nullptr;
  std::map<CUfunction_attribute, int> attributes;
  std::vector<Parameter> parameters;
  Lifeline lifeline;
};

struct Module {
  Context* context = nullptr;
  Module* library = nullptr;     // set in a library's module
  Module* module = nullptr;      // set in a library once its module has been asked for
  Context* last_user = nullptr;  // of its kernels; unloading a library waits for that context
  Signatures signatures;
  std::map<std::string, Function*> functions;
};

Function& function_of(const void* function_or_kernel);
// The two kinds of handle are interchangeable only in a launch.
Function& as_function(CUfunction handle);

}  // namespace fake
