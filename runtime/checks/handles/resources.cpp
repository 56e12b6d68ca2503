// Libraries, modules, functions, pools and arrays. Any entry point whose
// first parameter receives one is attended to.
#include "runtime/checks/handles/lifetime.hpp"

#include <algorithm>

#include "runtime/state/contexts.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::handles {
namespace {

bool gives_resource(const EntryPoint& entry) {
  const Role role = entry.parameters.roles[0];
  return role >= Role::library_out && role <= Role::function_out;
}

Kind kind_given_by(const EntryPoint& entry) {
  return static_cast<Kind>(static_cast<int>(entry.parameters.roles[0]) -
                           static_cast<int>(Role::library_out) + static_cast<int>(Kind::library));
}

// The handle that another is got from, as a function is from its module.
struct Source {
  Kind kind;
  void* handle;
};

std::optional<Source> source_of(const Call& call) {
  std::optional<Source> source;
  call.for_each_handle([&](Kind kind, void* handle) { source = {kind, handle}; });
  return source;
}

// What owns whatever is got from `source`. Null for a function whose module is not known.
Record* owner_through(Record* source) {
  if (source == nullptr) return nullptr;
  return source->owner != nullptr || source->kind == Kind::function ? source->owner : source;
}

// Whether the handle has a record that this lookup leaves as it is. An owner that was not seen
// being made may itself belong to a library, so it takes over no record.
bool is_known(const Registry& registry, Kind kind, const void* handle, Source source) {
  const Record* known = registry.find_live(kind, handle);
  if (known == nullptr) return false;
  const Record* owner = owner_through(registry.find_live(source.kind, source.handle));
  return owner == nullptr || !owner->created || known == owner || known->owner == owner;
}

// PyTorch looks up thousands of kernels, so no stack is taken: each shares its owner's.
void note_part(Kind kind, void* handle, Source source) {
  // Some libraries look a function up before every launch.
  if (is_known(Registry(kind, handle, source.handle), kind, handle, source)) return;
  // A CUkernel belongs to no context, and its CUfunction to the current one.
  const bool is_kernel = kind == Kind::function && source.kind == Kind::library;
  const bool is_instance = source.kind == Kind::library || source.kind == Kind::function;
  CUcontext context =
      !is_kernel && (is_instance || has_one_context()) ? current_owning_context() : nullptr;

  Registry registry;
  if (is_known(registry, kind, handle, source)) return;
  Record* from = registry.find_live(source.kind, source.handle);
  if (from == nullptr && source.kind != Kind::function) {
    from = &registry.add(source.kind, source.handle, {}, is_instance ? nullptr : context);
  }
  if (from != nullptr && from->context != nullptr) context = from->context;
  Record* owner = owner_through(from);
  Record& record = owner != nullptr ? registry.sight(kind, handle, *owner, owner->created)
                                    : registry.add(kind, handle, {});
  record.context = context;
}

// The enumerators fill as much of the host's array as there are functions.
std::size_t count_given(const Call& call, Source source) {
  if (kind_given_by(call.entry) != Kind::function ||
      call.entry.parameters.roles[1] != Role::other) {
    return 1;
  }
  unsigned count = 0;
  source.kind == Kind::module
      ? DRIVER(cuModuleGetFunctionCount)(&count, static_cast<CUmodule>(source.handle))
      : DRIVER(cuLibraryGetKernelCount)(&count, static_cast<CUlibrary>(source.handle));
  return std::min(count, call.argument<unsigned>(1));
}

void note_resource(Call& call, void** out) {
  if (out == nullptr) return;
  const Kind kind = kind_given_by(call.entry);
  if (call.entry.effect == Effect::create) {
    const CallSite& created = call.site();
    const bool has_context = kind != Kind::library && kind != Kind::pool;
    CUcontext context = has_context ? current_owning_context() : nullptr;
    Registry(kind, *out).add(kind, *out, created, context);
    return;
  }
  // Default pools and the arrays of graphics resources are the driver's own.
  const std::optional<Source> source = source_of(call);
  if (!source || kind == Kind::library) return revive(kind, *out);
  for (void* handle : std::span(out, count_given(call, *source))) note_part(kind, handle, *source);
}

void note_egl_frame(Call&, void* frame) {
  for (void* plane : std::span(static_cast<void**>(frame), 3)) revive(Kind::array, plane);
}

// A default pool is made on first use, perhaps where a destroyed pool was.
void note_pool_of_pointer(Call&, void* answer, CUpointer_attribute attribute) {
  if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE && answer != nullptr) {
    revive(Kind::pool, *static_cast<CUmemoryPool*>(answer));
  }
}

void note_pools_of_pointer(Call& call, unsigned count, CUpointer_attribute* attributes,
                           void** answers) {
  for (unsigned index = 0; index < count; ++index) {
    note_pool_of_pointer(call, answers[index], attributes[index]);
  }
}

CUresult destroy_resource(Call& call, void* handle) {
  return destroy_handle(call, static_cast<Kind>(call.entry.parameters.roles[0]), handle);
}

bool destroys_resource(const EntryPoint& entry) {
  const Role role = entry.parameters.roles[0];
  return destroys(entry.effect) && role >= Role::library && role <= Role::module;
}

void expect_dead_pools(Call&) { slow_path::set(slow_path::pool_destroyed, true); }

// CUDA does not say what destroying a level or a plane does, so it is no longer tracked.
void forget_array_part(Call&, CUarray array) {
  Registry registry;
  Record* record = registry.find_live(Kind::array, array);
  if (record != nullptr && record->owner != nullptr) registry.forget(*record);
}

}  // namespace

void attend_to_resources(const Steps& steps) {
  steps.after<note_resource>(gives_resource);
  steps.after<note_egl_frame, cuGraphicsResourceGetMappedEglFrame>();
  steps.before<expect_dead_pools, cuMemPoolDestroy>();
  steps.when(slow_path::pool_destroyed).after<note_pool_of_pointer, cuPointerGetAttribute>();
  steps.when(slow_path::pool_destroyed).after<note_pools_of_pointer, cuPointerGetAttributes>();
  steps.before<forget_array_part, cuArrayDestroy>();
  steps.around<destroy_resource>(destroys_resource);
}

}  // namespace cuguard::handles
