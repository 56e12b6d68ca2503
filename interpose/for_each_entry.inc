// Expands HOOK(symbol, name, declared_as, since, per_thread, effect, roles...) for every exported
// symbol in the table. `declared_as` is a function of the same type that cuda.h declares.
#define ENTRY(name, suffix, since, ...) HOOK(name##suffix, name, name##suffix, since, false, __VA_ARGS__)
#define ENTRY_PTSZ(name, suffix, since, ...) \
  ENTRY(name, suffix, since, __VA_ARGS__)    \
  HOOK(name##suffix##_ptsz, name, name##suffix, since, true, __VA_ARGS__)
#define ENTRY_PTDS(name, suffix, since, ...) \
  ENTRY(name, suffix, since, __VA_ARGS__)    \
  HOOK(name##suffix##_ptds, name, name##suffix, since, true, __VA_ARGS__)

#include "interpose/entry_points.def"

#undef ENTRY
#undef ENTRY_PTSZ
#undef ENTRY_PTDS
#undef HOOK
