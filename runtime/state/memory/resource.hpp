// Something that work on the GPU can name and outlive: memory, code or a handle.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "runtime/stacks/stack_owner.hpp"
#include "runtime/state/memory/access.hpp"
#include "runtime/state/registry/record.hpp"

namespace cuguard {

// Read and written under Locked<Memory>, but for the atomic members.
struct Resource {
  enum class Type : std::uint8_t {
    // The driver ends these four with their context.
    device,
    managed,
    pinned,
    registered,
    pool,    // allocated in stream order
    mapped,  // by cuMemMap
    block,   // a part of one of those, handed out by a pool of the host's
    pageable,
    code,
    handle,  // an event or an array
  };

  Type type = Type::device;
  os::AddressRange range;
  CUcontext context = nullptr;
  CallSite created;
  std::optional<Death> death;
  std::string handle_name;

  // A pool of the host's divides this allocation, so only its live blocks are in use.
  bool has_blocks = false;
  // It belongs to the private pool of PyTorch's graphs, whose blocks stay valid when freed.
  bool is_graph_pool = false;
  Accesses device_writes;  // for `full`: work that may write this pinned memory
  // For pageable memory on a thread's stack.
  std::optional<StackOwner> stack_owner;
  // A hash of the stack of the last launch at which that frame was live.
  std::atomic<std::uint64_t> live_under{0};
  std::uint64_t times_offered = 0;  // how often a pool has offered its addresses since it was freed

  // For ExecutableContents::drop_repeats: when it last met a kernel's use of this, and a certain
  // one.
  std::array<std::uint64_t, 2> last_pass{};

  std::atomic<int> graph_refs{0};         // by graphs' operations
  std::atomic<bool> is_kept_back{false};  // freed, and its address cannot be reissued

  bool is_live() const { return !death; }
  bool is_host_memory() const { return type == Type::pinned || type == Type::registered; }
  std::size_t size() const { return range.end - range.begin; }
  // "4 MiB", "event #7"
  std::string name() const;
  // "freed", "unloaded"
  const char* ending() const;
};

using ResourcePtr = std::shared_ptr<Resource>;

inline ResourcePtr make_resource(Resource::Type type, os::AddressRange range = {}) {
  auto resource = std::make_shared<Resource>();
  resource->type = type;
  resource->range = range;
  return resource;
}

// A graph's reference to a resource.
class GraphRef {
 public:
  explicit GraphRef(ResourcePtr resource) : resource_(std::move(resource)) {
    ++resource_->graph_refs;
  }
  GraphRef(GraphRef&& other) noexcept = default;
  GraphRef& operator=(GraphRef&& other) noexcept {
    resource_.swap(other.resource_);
    return *this;
  }
  ~GraphRef() {
    if (resource_ != nullptr) --resource_->graph_refs;
  }

  Resource& operator*() const { return *resource_; }
  Resource* operator->() const { return resource_.get(); }

 private:
  ResourcePtr resource_;
};

}  // namespace cuguard
