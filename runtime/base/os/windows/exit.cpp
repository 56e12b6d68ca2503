#include "runtime/base/os/exit.hpp"

#include <fmt/format.h>
#include <ranges>

#include "policy/log_path.hpp"
#include "runtime/base/locked.hpp"
#include "runtime/base/os/windows/exit.hpp"
#include "runtime/base/os/windows/injection.hpp"

namespace cuguard::os {
namespace {

constexpr const char* ancestors = "ancestors";

using Handler = int (*)(int);
struct Handlers : std::vector<Handler> {};

// An event that descendants set. Its name has the time, since process ids are reused.
struct Mark {
  std::string name =
      fmt::format("Local\\cuguard-finding-{}-{}", GetCurrentProcessId(), GetTickCount64());
  Handle event = own(CreateEventA(nullptr, FALSE, FALSE, name.c_str()));
};

Handler take_last_handler() {
  const Locked<Handlers> handlers;
  if (handlers->empty()) return nullptr;
  const Handler last = handlers->back();
  handlers->pop_back();
  return last;
}

std::string own_ancestors() {
  return std::string(find_variable(read_note_from_parent(), ancestors).value_or(""));
}

}  // namespace

void run_at_exit(int (*handler)(int status)) { Locked<Handlers>()->push_back(handler); }

int run_exit_handlers(int status) {
  while (const Handler handler = take_last_handler()) status = handler(status);
  return status;
}

std::string ancestors_entry() {
  return fmt::format("{}={} {}", ancestors, process_state<Mark>().name, own_ancestors());
}

// Sets the event of every guarded ancestor. One that lacks the variable never looks at it.
void tell_ancestors_of_finding(const char*) {
  const std::string names = own_ancestors();
  for (const auto name : std::views::split(names, ' ')) {
    const std::string text(name.begin(), name.end());
    if (const Handle event = own(OpenEventA(EVENT_MODIFY_STATE, FALSE, text.c_str()))) {
      SetEvent(event.get());
    }
  }
}

bool take_marks_of_findings() {
  const Mark* mark = existing_process_state<Mark>();
  return mark != nullptr && WaitForSingleObject(mark->event.get(), 0) == WAIT_OBJECT_0;
}

}  // namespace cuguard::os
