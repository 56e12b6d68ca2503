// The exported functions and the resolver, both expanded from the list of entry points.
#include <string_view>
#include <utility>

#include "api.hpp"
#include "settings.hpp"

namespace fake {
namespace {

template <class Body>
CUresult enter_with(const EntryPoint& entry, Body body) {
  return enter(entry, [](void* erased) { (*static_cast<Body*>(erased))(); }, &body);
}

namespace entries {
#define FAKE_DESCRIBE(symbol, implementation, since, arity, rule) \
  constexpr EntryPoint symbol{#symbol, since, Rule::rule};
FAKE_ENTRY_POINTS(FAKE_DESCRIBE)
}  // namespace entries

struct Export {
  const EntryPoint* entry;
  void* address;
};

#define FAKE_LIST(symbol, implementation, since, arity, rule) \
  {&entries::symbol, reinterpret_cast<void*>(&::symbol)},
const Export exports[] = {FAKE_ENTRY_POINTS(FAKE_LIST)};

}  // namespace

void api::cuGetProcAddress_v2(const char* name, void** out, int version, cuuint64_t flags,
                              CUdriverProcAddressQueryResult* status) {
  require(name && out && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  *out = nullptr;
  require(version <= driver_version());
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  const std::string_view wanted = name;
  auto result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  std::pair best{0, false};
  for (const auto& [entry, address] : exports) {
    if (entry->name != wanted || (entry->per_thread && !per_thread)) continue;
    result = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    const std::pair rank{entry->since, entry->per_thread};
    if (entry->since > version || rank < best) continue;
    best = rank;
    *out = address;
  }
  put_if_asked(status, *out ? CU_GET_PROC_ADDRESS_SUCCESS : result);
}

void api::cuGetProcAddress(const char* name, void** out, int version, cuuint64_t flags) {
  api::cuGetProcAddress_v2(name, out, version, flags, nullptr);
  require(*out != nullptr, CUDA_ERROR_NOT_FOUND);
}

}  // namespace fake

#define FAKE_DEFINE(symbol, implementation, since, arity, rule)                                 \
  FAKE_EXPORT(symbol, arity) {                                                                  \
    return fake::enter_with(fake::entries::symbol,                                              \
                            [&] { fake::api::implementation(FAKE_ARGUMENTS(symbol, arity)); }); \
  }
FAKE_ENTRY_POINTS(FAKE_DEFINE)
