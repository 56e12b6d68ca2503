// Each thread's latest launches and synchronizations. The hooks write them with no lock, and
// nothing reads them until the GPU faults.
#pragma once

#include <array>
#include <atomic>
#include <string_view>
#include <vector>

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/kernel_names.hpp"

namespace cuguard::device_fault {

enum class Action : std::uint8_t {
  // Work, and what its subject is.
  launch_kernel,  // a KernelName
  launch_graph,   // the executable graph
  transfer,       // none; written only for a copy or set that takes a risk
  take_risk,      // the number of a RiskyWork
  // Order and proof. The subject is an event, where there is one.
  record_event,
  wait_for_event,
  prove_stream,
  prove_event,
  prove_context,
};

struct Entry {
  // Entries are in the order of their stamps. All but work draw an odd one from a shared counter.
  // Work only reads that counter, which is even.
  std::uint64_t stamp = 0;
  Action action = Action::launch_kernel;
  std::uintptr_t subject = 0;
  StreamKey stream = 0;
  CUcontext context = nullptr;  // of a default stream, or of a proof for a whole context
  CallSite site;
};

class Journal {
 public:
  // The driver makes a launch wait once about a thousand are queued.
  static constexpr std::size_t capacity = 2048;

  void write(const Entry& entry) {
    constexpr auto relaxed = std::memory_order_relaxed;
    std::uint64_t position = length_.load(relaxed);
    if (is_shared_.load(relaxed)) [[unlikely]] {
      position = length_.fetch_add(1, relaxed);
    } else {
      length_.store(position + 1, relaxed);
    }
    Words& words = entries_[position % capacity];
    words[0].store(entry.stamp << 8 | static_cast<std::uint8_t>(entry.action), relaxed);
    words[1].store(entry.subject, relaxed);
    words[2].store(entry.stream, relaxed);
    words[3].store(reinterpret_cast<std::uintptr_t>(entry.context), relaxed);
    words[4].store(std::uint64_t{entry.site.stack} << 32 | entry.site.tid, relaxed);
  }
  // Writes over the last entry if that is the same proof, so that polling displaces no launches.
  void write_proof(const Entry& entry) {
    const std::uint64_t length = length_.load(std::memory_order_relaxed);
    const Entry last = read(length - 1);
    if (last.action == entry.action && last.subject == entry.subject &&
        last.stream == entry.stream && last.context == entry.context && !is_shared_) {
      length_.store(length - 1, std::memory_order_relaxed);
    }
    write(entry);
  }

  // Oldest first. An entry that is being written may be a mixture of two.
  std::vector<Entry> entries() const;
  bool has_lost_entries() const { return length_ > capacity; }

  // Null when memory has run out. Beyond a fixed number of journals, threads share them.
  [[gnu::cold, gnu::noinline]] static Journal* for_new_thread();
  static std::vector<const Journal*> all();

 private:
  using Words = std::array<std::atomic<std::uint64_t>, 5>;

  Entry read(std::uint64_t position) const {
    const auto word = [&](std::size_t index) {
      return entries_[position % capacity][index].load(std::memory_order_relaxed);
    };
    const std::uint64_t first = word(0);
    const std::uint64_t site = word(4);
    auto* context = reinterpret_cast<CUcontext>(word(3));
    return {first >> 8, static_cast<Action>(first & 0xff),
            word(1),    word(2),
            context,    {static_cast<StackId>(site >> 32), static_cast<std::uint32_t>(site)}};
  }

  std::atomic<std::uint64_t> length_{0};
  std::atomic<bool> is_shared_{false};
  std::array<Words, capacity> entries_{};
};

alignas(64) inline constinit std::atomic<std::uint64_t> latest_stamp{0};

inline std::uint64_t draw_stamp() {
  return latest_stamp.fetch_add(2, std::memory_order_relaxed) + 1;
}

struct JournalOfThread {
  Journal* journal = nullptr;
  std::uint64_t entries_written = 0;
  CUcontext context = nullptr;  // null if the driver must be asked

  CUcontext current_context() {
    if (context == nullptr) [[unlikely]]
      context = driver::current_context();
    return context;
  }

  [[gnu::always_inline]] void write(const Entry& entry) {
    ++entries_written;
    if (journal == nullptr) [[unlikely]] {
      journal = Journal::for_new_thread();
      if (journal == nullptr) return;
    }
    entry.action >= Action::prove_stream ? journal->write_proof(entry) : journal->write(entry);
  }
};
inline constinit thread_local JournalOfThread this_thread;

constexpr bool changes_current_context(const EntryPoint& entry) {
  if (entry.effect == Effect::current_context)
    return !std::string_view(entry.name).starts_with("cuCtxGet");
  return entry.effect == Effect::create_context ||
         (entry.effect == Effect::blocking_destroy && entry.parameters.has(Role::context));
}

constexpr std::optional<Action> action_of(const EntryPoint& entry) {
  using enum Effect;
  const Effect effect = entry.effect;
  if (effect == launch)
    return entry.parameters.has(Role::executable) ? Action::launch_graph : Action::launch_kernel;
  if (effect == record_event) return Action::record_event;
  if (effect == wait_event) return Action::wait_for_event;
  if (effect == sync_stream || effect == query_stream) return Action::prove_stream;
  if (effect == blocking_transfer && entry.parameters.has(Role::host_address))
    return Action::prove_stream;
  if (effect == sync_event || effect == query_event) return Action::prove_event;
  if (effect == sync_context) return Action::prove_context;
  return std::nullopt;
}

constexpr bool is_journalled(const EntryPoint& entry) {
  return action_of(entry) || changes_current_context(entry);
}

// `Arguments` gives first<Type>(Role), as a Call does.
template <class Arguments>
[[gnu::always_inline]] inline void note_current_context(const EntryPoint& entry,
                                                        const Arguments& arguments) {
  const bool sets = entry.effect == Effect::current_context;
  this_thread.context = sets ? arguments.template first<CUcontext>(Role::context) : nullptr;
}

// One call's entry, begun before the driver is called and written if it succeeds.
template <Action action, class Arguments>
class Journalling {
 public:
  [[gnu::always_inline]] Journalling(const EntryPoint& entry, const Arguments& arguments)
      : entry_(entry), arguments_(arguments) {
    // A wait proves only what came before it began.
    if (is_wait()) stamp_ = draw_stamp();
    // With CUDA_LAUNCH_BLOCKING a kernel can fault within its launch, and then has no name.
    if constexpr (action == Action::launch_kernel) {
      name_ = known_name_of(first<CUfunction>(Role::function));
      if (name_ == 0) [[unlikely]]
        name_ = learn_name_of(first<CUfunction>(Role::function), false);
    }
  }

  [[gnu::always_inline]] void succeed(const CallSite& site = {}) {
    // On WSL the call has passed through a second hook, which wrote the entry.
    if (this_thread.entries_written != entries_before_) [[unlikely]]
      return;
    if (action == Action::launch_kernel && name_ == 0) [[unlikely]]
      name_ = learn_name_of(first<CUfunction>(Role::function), true);
    this_thread.write(describe(site));
  }

  [[gnu::always_inline]] Entry describe(const CallSite& site = {}) const {
    Entry entry{stamp_, action, name_, 0, nullptr, site};
    if constexpr (action <= Action::take_risk) {
      entry.stamp = latest_stamp.load(std::memory_order_relaxed);
    } else {
      if (!is_wait()) entry.stamp = draw_stamp();
      entry.subject = reinterpret_cast<std::uintptr_t>(first<CUevent>(Role::event));
    }
    if constexpr (action == Action::launch_graph)
      entry.subject = reinterpret_cast<std::uintptr_t>(first<CUgraphExec>(Role::executable));
    if constexpr (action == Action::prove_context) {
      entry.context = first<CUcontext>(Role::context);
      if (entry.context == nullptr) entry.context = this_thread.current_context();
    } else if constexpr (action != Action::prove_event) {
      const auto* config = first<const CUlaunchConfig*>(Role::launch_config);
      CUstream stream = config != nullptr ? config->hStream : first<CUstream>(Role::stream);
      if (stream == nullptr) stream = entry_.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
      entry.stream =
          stream == CU_STREAM_PER_THREAD ? key_of(stream) : reinterpret_cast<StreamKey>(stream);
      if (is_default_stream(stream)) entry.context = this_thread.current_context();
    }
    return entry;
  }

 private:
  [[gnu::always_inline]] bool is_wait() const {
    return action >= Action::prove_stream && blocks(entry_.effect);
  }

  template <class Type>
  [[gnu::always_inline]] Type first(Role role) const {
    return arguments_.template first<Type>(role);
  }

  const EntryPoint& entry_;
  const Arguments& arguments_;
  std::uint64_t entries_before_ = this_thread.entries_written;
  std::uint64_t stamp_ = 0;
  KernelName name_ = 0;
};

}  // namespace cuguard::device_fault
