#include "runtime/checks/wrong_context/wrong_context.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/driver_log.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard::wrong_context {
namespace {

struct Party {
  std::string name;
  CallSite created;
  CUcontext context;
};

// The live handles of the call that belong to a context.
std::vector<Party> parties_to(const Call& call) {
  std::vector<Party> parties;
  call.for_each_handle([&](Kind kind, void* handle) {
    const Registry registry(kind, handle);
    const Record* record = registry.find_live(kind, handle);
    if (record != nullptr && record->context != nullptr)
      parties.push_back({record->name(), record->created, record->context});
  });
  if (takes_place_in_stream(call.entry.effect) && is_default_stream(call.stream()))
    parties.push_back({stream_name(call.stream(), 0), {}, driver::current_context()});
  return parties;
}

std::string describe(const Party& party) {
  const Registry registry(Kind::context, party.context);
  const Record* record = registry.find(Kind::context, party.context);
  return fmt::format("{} of {}", party.name,
                     record != nullptr ? record->name() : "another context");
}

// Programs make failing calls on purpose, so the log and the registry must agree on the reason.
void explain_mismatch(Call& call, CUresult result) {
  if (result != CUDA_ERROR_INVALID_HANDLE) return;
  const std::string reason = take_logged_reason(call);
  if (reason.find("context") == reason.npos && reason.find("Context") == reason.npos) return;
  const std::vector<Party> parties = parties_to(call);
  const auto first = std::ranges::adjacent_find(parties, std::not_equal_to(), &Party::context);
  if (first == parties.end()) return;
  report({Check::wrong_context,
          fmt::format("{} was given {} and {}; the driver says: {}", call.entry.name,
                      describe(first[0]), describe(first[1]), reason),
          "the driver returned CUDA_ERROR_INVALID_HANDLE",
          {{"called", CallSite::now()},
           {first[0].name + " created", first[0].created},
           {first[1].name + " created", first[1].created}}});
}

}  // namespace

void attend(const Steps&) { call_failed.subscribe(explain_mismatch); }

}  // namespace cuguard::wrong_context
