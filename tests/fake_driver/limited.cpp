#include "limited.hpp"

#include <algorithm>
#include <list>

#include "call.hpp"
#include "os/os.hpp"
#include "settings.hpp"

namespace fake {
namespace {

// Consecutive work of one queue behind the same host functions.
struct Run {
  std::uint64_t first;
  std::uint64_t last;
  decltype(History::gates) gates;
};

struct Attachment {
  unsigned flag;
  QueueId queue = 0;
  History after;
};

struct ManagedPages {
  std::size_t size;
  unsigned original_flag;
  std::list<Attachment> attachments;  // the one in force, then those still to take effect
  bool open = true;
};

auto& unproved = *new std::map<QueueId, std::list<Run>>;
auto& managed_pages = *new std::map<void*, ManagedPages>;

bool is_proved(const std::pair<const QueueId, std::uint64_t>& work) {
  const auto runs = unproved.find(work.first);
  return runs == unproved.end() || runs->second.front().first > work.second;
}

bool is_passed(const std::pair<const QueueId, std::shared_ptr<Gate>>& gate) {
  return gate.second->passed;
}

bool is_active(const std::pair<const QueueId, std::list<Run>>& queue) {
  return std::ranges::all_of(queue.second.front().gates, is_passed);
}

void protect_pages() {
  const bool any_active = std::ranges::any_of(unproved, is_active);
  for (auto& [address, pages] : managed_pages) {
    auto& attachments = pages.attachments;
    while (attachments.size() > 1 &&
           std::ranges::all_of(std::next(attachments.begin())->after.work, is_proved)) {
      attachments.pop_front();
    }
    const Attachment& attachment = attachments.front();
    bool open = attachment.flag == CU_MEM_ATTACH_HOST || !any_active;
    if (attachment.flag == CU_MEM_ATTACH_SINGLE) {
      const auto queue = unproved.find(attachment.queue);
      open = queue == unproved.end() || !is_active(*queue);
    }
    if (open != pages.open) os::set_host_access(address, pages.size, open);
    pages.open = open;
  }
}

}  // namespace

void History::include(const History& other) {
  if (other.work.empty() && other.gates.empty()) return;
  for (const auto& each : other.work) {
    if (!is_proved(each)) work[each.first] = std::max(work[each.first], each.second);
  }
  for (const auto& [queue, gate] : other.gates) {
    auto& latest = gates[queue];
    if (!latest || latest->tick < gate->tick) latest = gate;
  }
  if (work.size() > 2 * unproved.size()) std::erase_if(work, is_proved);  // at least half go

  std::erase_if(gates, is_passed);
}

void limited::add_work(QueueId queue, History& history) {
  const std::uint64_t tick = history.work[queue] = next_id();
  std::erase_if(history.gates, is_passed);
  auto& runs = unproved[queue];
  if (!runs.empty() && runs.back().gates == history.gates) {
    runs.back().last = tick;
    return;
  }
  runs.push_back({tick, tick, history.gates});
  if (runs.size() == 1) protect_pages();
}

std::shared_ptr<Gate> limited::add_gate(QueueId queue, History& history) {
  auto gate = std::make_shared<Gate>(Gate{next_id()});
  if (settings().any_limited) history.gates[queue] = gate;
  return gate;
}

void limited::pass(Gate& gate) {
  gate.passed = true;
  protect_pages();
}

void limited::prove(const History& history) {
  if (std::ranges::all_of(history.work, is_proved)) return;
  for (const auto& [queue, tick] : history.work) {
    auto& runs = unproved[queue];
    while (!runs.empty() && runs.front().last <= tick) runs.pop_front();
    if (runs.empty()) {
      unproved.erase(queue);
    } else {
      runs.front().first = std::max(runs.front().first, tick + 1);
    }
  }
  protect_pages();
}

void limited::add_memory(void* pages, std::size_t size, unsigned attach_flag) {
  if (!settings().any_limited) return;
  managed_pages[pages] = {size, attach_flag, {{attach_flag}}};
  protect_pages();
}

void limited::remove_memory(void* pages) { managed_pages.erase(pages); }

void limited::attach(void* pages, unsigned attach_flag, QueueId queue, const History& after) {
  const auto found = managed_pages.find(pages);
  if (found == managed_pages.end()) return;
  found->second.attachments.push_back({attach_flag, queue, after});
  protect_pages();
}

void limited::revert_attachments(QueueId queue, const History& after) {
  for (auto& [address, pages] : managed_pages) {
    const Attachment& last = pages.attachments.back();
    if (last.flag == CU_MEM_ATTACH_SINGLE && last.queue == queue) {
      pages.attachments.push_back({pages.original_flag, 0, after});
    }
  }
  protect_pages();
}

}  // namespace fake
