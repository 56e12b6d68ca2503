// Expands HOOK(symbol, name, declared_as, since, per_thread, effect, handler) for every exported
// symbol in the table. `declared_as` is a function of the same type that cuda.h declares.
#define ENTRY(name, suffix, since, effect, handler) \
  HOOK(name##suffix, name, name##suffix, since, false, effect, handler)
#define ENTRY_PTSZ(name, suffix, since, effect, handler) \
  ENTRY(name, suffix, since, effect, handler)            \
  HOOK(name##suffix##_ptsz, name, name##suffix, since, true, effect, handler)
#define ENTRY_PTDS(name, suffix, since, effect, handler) \
  ENTRY(name, suffix, since, effect, handler)            \
  HOOK(name##suffix##_ptds, name, name##suffix, since, true, effect, handler)

#include "interpose/entry_points.def"

#undef ENTRY
#undef ENTRY_PTSZ
#undef ENTRY_PTDS
#undef HOOK
