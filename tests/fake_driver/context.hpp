// A context owns its streams, events, executable graphs, modules, arrays and memory. The record
// itself is never freed, because threads and queues go on pointing at it.
#pragma once

#include <map>
#include <memory>
#include <unordered_set>

#include "call.hpp"
#include "limited.hpp"

namespace fake {

struct Array;
struct Event;
struct Exec;
struct Module;
struct Queue;
struct Stream;

constexpr std::size_t streams_in_a_batch = 36;

struct Context {
  bool is_part_of(const Context& other) const { return this == &other || primary == &other; }
  Context& whole() { return primary ? *primary : *this; }
  void require_no_fault() const { require(fault == CUDA_SUCCESS, fault, "Sticky error detected"); }
  CUcontext handle() { return reinterpret_cast<CUcontext>(this); }

  CUdevice device = 0;
  unsigned flags = 0;
  bool active = false;
  unsigned attachments = 0;
  unsigned green_contexts = 0;
  std::uint64_t id = 0;
  CUresult fault = CUDA_SUCCESS;  // of a kernel; it lasts as long as the context
  Context* primary = nullptr;     // set in a green context
  unsigned multiprocessors = 0;
  std::map<CUlimit, std::size_t> limits;

  std::shared_ptr<Queue> legacy_queue;
  Stream* legacy_stream = nullptr;
  std::map<std::uint64_t, Stream*> per_thread_streams;
  History history;
  History blocking_history;

  std::unordered_set<Stream*> streams;
  std::size_t stream_capacity = streams_in_a_batch;
  std::unordered_set<Event*> events;
  std::unordered_set<Exec*> execs;
  std::unordered_set<Module*> modules;
  std::unordered_set<Array*> arrays;
};

constexpr unsigned device_multiprocessors = 132;
constexpr std::size_t device_memory = std::size_t{80} << 30;

void require_device(CUdevice device);

// These give only active contexts. A null handle means the current one.
Context& current_context();
Context& context_of(CUcontext handle);

Context& create_context(CUdevice device, unsigned flags);
Context& retain_primary_context(CUdevice device);

// Each kind's part in the end of a context.
void destroy_streams_of(Context& context);
void destroy_events_of(Context& context);
void destroy_execs_of(Context& context);
void destroy_modules_of(Context& context);
void destroy_arrays_of(Context& context);
void destroy_memory_of(Context& context);

}  // namespace fake
