#include "runtime/stacks/stack_depot.hpp"

namespace cuguard {
namespace {

constexpr std::size_t history_budget = 64 << 20;
constexpr std::size_t finding_budget = 80 << 20;
constexpr std::size_t node_overhead = 64;

// Outside the depot, which a forked child makes anew, so that the child reuses none of its ids.
constinit std::atomic<StackId> last_id{0};

// pytest appends the stage: "test_a.py::test_b (call)". Only other stages are shown.
std::string test_name(const char* variable) {
  constexpr std::string_view usual_stage = " (call)";
  std::string_view name = variable != nullptr ? variable : "";
  if (name.ends_with(usual_stage)) name.remove_suffix(usual_stage.size());
  return std::string(name.substr(0, 1024));
}

}  // namespace

bool StackDepot::has_room(StackUse use) const {
  return bytes_ < (use == StackUse::history ? history_budget : finding_budget);
}

StackId StackDepot::intern(const RawStack& raw, StackUse use) {
  if (!has_room(use)) return 0;
  StoredStack stack{.test = test_name(raw.test)};
  stack.frames.reserve(raw.native.size() + raw.python.size());
  const std::lock_guard lock(mutex_);
  std::optional<os::Module> module;
  for (const std::uintptr_t address : raw.native) {
    const auto* pointer = reinterpret_cast<const void*>(address);
    if (!module || !module->contains(pointer)) module = os::module_of(pointer);
    stack.frames.push_back(intern(module ? StoredFrame{file_of(*module), address - module->base}
                                         : StoredFrame{nullptr, address}));
  }
  for (const python::Frame& frame : raw.python) {
    stack.frames.push_back(intern({nullptr, static_cast<std::uint32_t>(frame.line), true,
                                   frame.function.data(), frame.file.data()}));
  }
  auto& [stored, id] = *ids_.try_emplace(std::move(stack)).first;
  if (id == 0) {
    id = stacks_.emplace(++last_id, &stored).first->first;
    bytes_ += sizeof stored + 2 * node_overhead + stored.frames.size() * sizeof(void*) +
              stored.test.size();
  }
  return id;
}

const StoredStack* StackDepot::find(StackId id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = stacks_.find(id); found != stacks_.end()) return found->second;
  // If the parent's lock was held at the fork, its maps may be half changed.
  auto* parent = inherited_process_state<StackDepot>();
  if (parent == nullptr || !parent->mutex_.try_lock()) return nullptr;
  const std::lock_guard parents_lock(parent->mutex_, std::adopt_lock);
  const auto found = parent->stacks_.find(id);
  return found != parent->stacks_.end() ? found->second : nullptr;
}

std::vector<const StoredFrame*> StackDepot::all_frames() {
  const std::lock_guard lock(mutex_);
  std::vector<const StoredFrame*> all;
  all.reserve(frames_.size());
  for (const StoredFrame& frame : frames_) all.push_back(&frame);
  return all;
}

const StoredFrame* StackDepot::intern(StoredFrame frame) {
  const auto [stored, is_new] = frames_.insert(std::move(frame));
  if (is_new) {
    bytes_ += sizeof *stored + node_overhead + stored->function.size() + stored->file.size();
  }
  return &*stored;
}

const os::ModuleFile* StackDepot::file_of(const os::Module& module) {
  if (const std::uint32_t count = os::unload_count; count != unload_count_) {
    unload_count_ = count;
    loaded_files_.clear();
  }
  const os::ModuleFile*& file = loaded_files_[module.begin];
  if (file == nullptr) file = &*files_.insert(os::file_of(module)).first;
  return file;
}

}  // namespace cuguard
