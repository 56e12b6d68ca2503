// `full`: follows the memory that queued work names. It gives free-while-in-use, and
// use-after-destroy for work that names memory which is free already.
#include <fmt/core.h>

#include "runtime/base/os/pages.hpp"
#include "runtime/checks/memory/host_buffers.hpp"
#include "runtime/checks/memory/parts.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/memory/graph_contents.hpp"
#include "runtime/state/order/points.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::memory {
namespace {

using Type = Resource::Type;

// What an address leads to. Both are null if it is nothing that is followed.
struct Target {
  Extent* extent = nullptr;
  Resource* allocation = nullptr;

  bool is_free() const {
    if (allocation == nullptr) return false;
    return !allocation->is_live() || extent == nullptr || extent->type == Extent::Type::freed_block;
  }
};

// The blocks of a graph's private pool stay in use after they are freed.
Target target_at(Memory& memory, std::uintptr_t address) {
  Extent* extent = memory.extents.find(address);
  if (extent == nullptr || extent->allocation == nullptr || !extent->allocation->is_live())
      [[unlikely]] {
    const ResourcePtr& allocation = memory.allocation_at(address);
    if (allocation == nullptr || allocation->is_graph_pool) return {};
    if (extent == nullptr && (allocation->has_blocks || !allocation->is_live())) {
      return {nullptr, allocation.get()};
    }
    if (extent == nullptr) extent = &memory.extents.add_allocation(allocation);
    extent->allocation = allocation;
  }
  return extent->allocation->is_graph_pool ? Target{} : Target{extent, extent->allocation.get()};
}

// A use of free memory, and what must still be asked, with no lock held, before it is reported.
struct FreeUse {
  Finding finding;
  std::uintptr_t address;
  bool is_block;
  bool may_be_reissued_unseen;

  bool is_certain() const {
    return !may_be_reissued_unseen ||
           (driver::memory_type(address) == 0U && !os::is_mapped(address));
  }
};

// Nothing for a part of a pool that was never handed out.
[[gnu::cold, gnu::noinline]] std::optional<FreeUse> free_use(const Target& target,
                                                             std::uintptr_t address,
                                                             const Operand& operand) {
  const Resource& allocation = *target.allocation;
  if (allocation.is_live() && target.extent == nullptr) return std::nullopt;
  Finding finding{Check::use_after_destroy};
  if (allocation.is_live()) {
    finding.message = fmt::format("a block that its pool has taken back is {}", operand.describe());
    finding.stacks = {{"freed", target.extent->freed}};
  } else {
    finding.message =
        fmt::format("{} that {} {} earlier is {}", allocation.name(), fate_of(allocation),
                    time_since(allocation.death->site), operand.describe());
    finding.stacks = {{allocation.ending(), allocation.death->site},
                      {"allocated", allocation.created}};
  }
  const bool is_ours =
      allocation.is_live() || allocation.is_kept_back || allocation.type == Type::pool;
  return FreeUse{std::move(finding), address, allocation.is_live(), !is_ours};
}

// A word of a struct that points to free memory is nearly always stale. It is believed only in a
// small struct that has often held a good pointer there, and where frees are rare.
bool is_believed(const ArgumentWord& word, const Resource& allocation) {
  constexpr int good_launches_needed = 16;
  if (word.is_whole_argument) return true;
  return word.is_in_small_argument && word.good_launches >= good_launches_needed &&
         !allocation.has_blocks && allocation.type != Type::pool;
}

// One call's work, as it meets each address that it names.
class Work {
 public:
  // The call has been made, and no lock is held.
  Work(Call& call, bool was_queued)
      : call_(call),
        point_(was_queued ? queued_point : Point{}),
        stream_(point_ || !was_queued || is_captured(call.stream()) ? point_.stream
                                                                    : id_of(call.stream())),
        site_(point_ ? call.site() : CallSite{}) {}

  void use(const Target& target, const Operand& operand, bool only_reads = false) {
    if (target.extent == nullptr || stream_ == 0) return;
    if (!target.extent->inherited.empty()) take_over(*target.extent);
    if (!point_) return;
    add_access(target.extent->accesses, {point_, site_, operand});
    if (target.allocation->is_host_memory() && !only_reads) [[unlikely]]
      note_device_write(*target.allocation, {point_});
  }

  void use_argument(Memory& memory, const Kernel& kernel, ArgumentWord& word,
                    std::uintptr_t value) {
    if (!memory.may_be_address(value)) return;
    const Target target = target_at(memory, value);
    const Operand operand{call_.entry.name, &kernel, &word};
    if (!target.is_free()) {
      if (target.extent != nullptr && word.good_launches != UINT8_MAX) ++word.good_launches;
      use(target, operand);
    } else if (!is_believed(word, *target.allocation)) {
      word.holds_rubbish = true;
    } else if (free_use_ == nullptr) {
      if (auto found = free_use(target, value, operand))
        free_use_ = std::make_unique<FreeUse>(std::move(*found));
    }
  }

  void report_findings() {
    if (race_ != nullptr) [[unlikely]]
      report_race();
    if (free_use_ != nullptr) [[unlikely]]
      report_free_use();
  }

 private:
  // This is the first use of a block whose addresses had another owner.
  void take_over(Extent& block) {
    for (const FormerAccess& access : block.inherited) {
      if (access.point.stream == stream_ || access.operand.is_rubbish()) continue;
      if (will_follow(stream_, access.point)) continue;
      if (race_ == nullptr || access.operand.is_certain())
        race_ = std::make_unique<FormerAccess>(access);
    }
    block.inherited.clear();
  }

  [[gnu::cold, gnu::noinline]] void report_race() const {
    Finding finding{
        Check::free_while_in_use,
        fmt::format("a freed block was reused on {} with no order after its use on {}",
                    stream_name(stream_), stream_name(race_->point.stream)),
        "the two may overwrite each other",
        {{"used as " + race_->operand.describe(), race_->site}, {"reused", CallSite::now()}},
        race_->operand.is_certain() ? Severity::error : Severity::warning};
    if (race_->freed) finding.stacks.insert(finding.stacks.begin(), {"freed", race_->freed});
    report(std::move(finding));
  }

  [[gnu::cold, gnu::noinline]] void report_free_use() const {
    if (!free_use_->is_certain()) return;
    Finding& finding = free_use_->finding;
    finding.severity = Severity::warning;
    finding.action = "launched";
    finding.stacks.insert(finding.stacks.begin(), {"used", CallSite::now()});
    if (stream_ != 0)
      risky_work_queued.announce({driver::current_context(), finding.message, finding.stacks});
    report(std::move(finding));
  }

  Call& call_;
  Point point_;      // empty if the work is captured, or done already
  StreamId stream_;  // 0 if it does not run
  CallSite site_;
  std::unique_ptr<FormerAccess> race_;
  std::unique_ptr<FreeUse> free_use_;
};

CUresult follow_kernel(Call& call) {
  const CUresult result = call.proceed();
  // With CUDA_LAUNCH_BLOCKING the launch itself returns the fault.
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_ILLEGAL_ADDRESS) return result;
  const KernelCall launch = KernelCall::of(call);
  Kernel& kernel = kernel_of(launch.function);
  Work work(call, result == CUDA_SUCCESS);
  {
    const Locked<Memory> memory;
    launch.for_each_word(kernel, [&](ArgumentWord& word, std::uintptr_t value) {
      work.use_argument(*memory, kernel, word, value);
    });
  }
  work.report_findings();
  return result;
}

// What the graph names that is free has been judged before the launch.
void follow_graph(Call& call, CUgraphExec executable) {
  const std::shared_ptr<ExecutableContents> contents = contents_of(executable);
  Work work(call, true);
  if (contents != nullptr) {
    const Locked<Memory> memory;
    for (const auto& [node, operation] : contents->operations) {
      if (contents->disabled.contains(node)) continue;
      for (const Use& use : operation->uses) {
        if (use.resource->type > Type::block || !use.resource->is_live()) continue;
        // An address in a block is listed for the block, and for the allocation around it.
        if (use.resource->has_blocks || operation->operand(use).is_rubbish()) continue;
        const Target target = target_at(*memory, use.address);
        if (!target.is_free()) work.use(target, operation->operand(use));
      }
    }
  }
  work.report_findings();
}

CUresult follow_transfer(Call& call) {
  const std::size_t size = least_size(call);
  if (size == 0) return call.proceed();
  const Operand operand{call.entry.name};
  std::optional<FreeUse> found;
  {
    const Locked<Memory> memory;
    call.for_each_address([&](std::uintptr_t address) {
      const Target target = target_at(*memory, address);
      if (!found && target.is_free()) found = free_use(target, address, operand);
    });
  }
  if (found && found->is_block) {
    found->finding.action = "call passed to the driver, for which the memory is still valid";
    report_at("used", std::move(found->finding));
  } else if (found && found->is_certain()) {
    return refuse(call, {std::move(found->finding), "used", CUDA_ERROR_INVALID_VALUE});
  }
  if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
  Work work(call, true);
  {
    const Locked<Memory> memory;
    const std::uintptr_t source = linear_source_of(call).begin;
    call.for_each_address([&](std::uintptr_t address) {
      // It may run on through further mappings.
      for (std::uintptr_t at = address; at - address < size;) {
        const Target target = target_at(*memory, at);
        if (target.extent == nullptr || target.is_free()) break;
        work.use(target, operand, address == source);
        if (target.allocation->type != Type::mapped) break;
        at = target.extent->range.end;
      }
    });
  }
  work.report_findings();
  return CUDA_SUCCESS;
}

bool launches_kernel(const EntryPoint& entry) {
  return entry.effect == Effect::launch && entry.parameters.has(Role::function);
}

}  // namespace

void validate_queued_work(const Steps& steps) {
  steps.around<follow_kernel>(launches_kernel);
  steps.after<follow_graph, cuGraphLaunch>();
  steps.around<follow_transfer>(
      with_effect<Effect::transfer, Effect::blocking_transfer, Effect::enqueue>);
}

}  // namespace cuguard::memory
