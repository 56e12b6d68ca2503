// The process's contexts. Each takes along, when it ends, its streams, events, modules and arrays,
// and the executable graphs that run in it.
#pragma once

#include <optional>
#include <string>

#include "runtime/driver/steps.hpp"

namespace cuguard {

struct Context {
  enum class Type : std::uint8_t { unknown, primary, created, green };

  CUcontext handle = nullptr;
  std::uint64_t serial = 0;  // never reused, unlike the address
  CUdevice device = 0;
  Type type = Type::unknown;
  bool limited = false;
  bool emulated = false;      // limited only because the settings say so
  std::uint32_t retains = 0;  // at least: a library may retain a primary context unseen
};

// A context that was not seen being made is recorded now, if it is current.
std::optional<Context> find_context(CUcontext handle);
// The same question, which takes no lock for the context that this thread asked about last.
bool is_known_context(CUcontext handle);
bool has_one_context();
// The context with which a module or array that is made now will end: the current one or, for a
// green one, its device's primary context. Null if that is not known.
CUcontext current_owning_context();
// Whether a call that may end the context is in progress, on any thread. Takes no lock.
bool may_be_ending(CUcontext context);

struct StreamFacts {
  std::uint32_t number = 0;  // 0 for the default streams
  CallSite created;
  bool blocking = true;
  Context context;  // its handle is null if the stream is unknown
};

// A default stream belongs to the current context.
StreamFacts facts_of(CUstream stream);
// "stream #7", "the legacy stream"
std::string stream_name(CUstream stream, std::uint32_t number);

void track_contexts(const Steps& steps);

}  // namespace cuguard
