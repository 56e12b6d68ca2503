#include "runtime/checks/leaks/leaks.hpp"

#include <fmt/format.h>
#include <map>

#include "runtime/state/announcements.hpp"
#include "runtime/state/registry/registry.hpp"
#include "runtime/state/registry/user_object_refs.hpp"

namespace cuguard::leaks {
namespace {

// Nodes and child graphs leak with their root. Code, pools, arrays and contexts are left to the
// exit by nearly every library, the CUDA runtime included.
bool counts_as_leak(const Record& record) {
  if (record.life != Life::live || record.kind > Kind::user_object) return false;
  return record.kind != Kind::node && (record.kind != Kind::graph || record.owner == nullptr);
}

using Holders = std::multimap<const Record*, const Record*>;

Holders find_holders(Registry& registry) {
  Holders holders;
  registry.for_each([&](Record& record) {
    if (record.user_objects == nullptr) return;
    for (const auto& [generation, held] : *record.user_objects) {
      if (held.count + held.in_unseen_children == 0) continue;
      if (const Record* object = held.object.alive()) holders.emplace(object, &record);
    }
  });
  return holders;
}

void name_holders(Finding& finding, Record& object, const Holders& holders) {
  constexpr std::size_t most_named = 8;
  std::vector<std::string> names;
  if (const std::uint64_t count = object.as<UserObjectState>().host_references) {
    names.push_back(fmt::format("the host ({} not released)", count));
  }
  const auto [first, last] = holders.equal_range(&object);
  for (auto holder = first; holder != last; ++holder) {
    if (names.size() == most_named) {
      names.push_back(fmt::format("{} more", std::distance(holder, last)));
      break;
    }
    names.push_back(holder->second->name());
    finding.stacks.push_back({names.back() + " created", holder->second->created});
  }
  if (names.empty()) names.emplace_back("work that the driver has not let go of");
  finding.message += fmt::format(", held by {}", fmt::join(names, " and "));
}

constinit std::atomic<bool> destroy_came_too_late{false};

void note_late_destroy(Call& call, CUresult result) {
  if (result == CUDA_ERROR_DEINITIALIZED && call.entry.effect == Effect::destroy &&
      call.entry.parameters.roles[0] <= Role::user_object) {
    destroy_came_too_late = true;
  }
}

void report_leaks() {
  if (!settings().leak_check) return;
  std::vector<Finding> findings;
  {
    Registry registry;
    struct Group {
      Record* oldest = nullptr;
      std::size_t count = 0;
    };
    std::map<std::pair<Kind, StackId>, Group> groups;
    registry.for_each([&](Record& record) {
      if (!counts_as_leak(record)) return;
      Group& group = groups[{record.kind, record.created.stack}];
      if (group.count++ == 0 || record.number < group.oldest->number) group.oldest = &record;
    });
    const Holders holders = find_holders(registry);
    for (const auto& [place, group] : groups) {
      Record& record = *group.oldest;
      Finding finding{Check::leak,
                      record.name() + " is still alive at exit",
                      "left to the system",
                      {{"created", record.created}}};
      if (destroy_came_too_late)
        finding.fix =
            "destroy the handle before main returns: the driver had shut down when a destructor "
            "tried";
      if (record.kind == Kind::user_object) name_holders(finding, record, holders);
      if (group.count > 1) {
        finding.message += fmt::format("; so are {} more from the same place", group.count - 1);
      }
      findings.push_back(std::move(finding));
    }
  }
  for (const Finding& finding : findings) report(finding);
}

}  // namespace

void attend(const Steps&) {
  call_failed.subscribe(note_late_destroy);
  process_ending.subscribe(report_leaks);
}

}  // namespace cuguard::leaks
