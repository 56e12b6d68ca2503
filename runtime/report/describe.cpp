#include "runtime/report/describe.hpp"

#include <algorithm>

#include "policy/text.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/stacks/stack_depot.hpp"

namespace cuguard {
namespace {

bool is_in(const FrameRecord& frame, std::initializer_list<std::string_view> module_prefixes) {
  return std::ranges::any_of(module_prefixes, [&](std::string_view prefix) {
    return base_name(frame.module).starts_with(prefix);
  });
}

// What starts the program or a thread is the same in every stack.
void drop_start_up(std::vector<FrameRecord>& frames) {
  constexpr auto starters = std::to_array<std::string_view>(
      {"__libc_start_call_main", "__libc_start_main", "__libc_start_main_impl", "start_thread",
       "__tmainCRTStartup", "BaseThreadInitThunk"});
  if (frames.empty()) return;
  frames.erase(std::ranges::find_first_of(frames.begin() + 1, frames.end(), starters.begin(),
                                          starters.end(), {}, &FrameRecord::function),
               frames.end());
  while (frames.size() > 1 && frames.back().function.empty() &&
         is_in(frames.back(), {"libc.so", "libc-2", "libpthread"})) {
    frames.pop_back();
  }
}

// ctypes and cffi put the same few frames between Python and whatever it calls.
void drop_foreign_call_glue(std::vector<FrameRecord>& frames) {
  if (frames.empty() || !frames.back().python) return;
  std::erase_if(frames, [](const FrameRecord& frame) {
    return is_in(frame, {"libffi", "ffi-", "_ctypes.", "_cffi_backend."});
  });
}

StackRecord describe(const LabelledSite& labelled, os::Symbolizer& symbolizer) {
  StackRecord record{.label = labelled.label, .tid = labelled.site.tid};
  const StoredStack* stack = process_state<StackDepot>().find(labelled.site.stack);
  if (stack == nullptr) return record;
  record.test = stack->test;
  for (const StoredFrame* frame : stack->frames) {
    if (frame->python) {
      record.frames.push_back({.function = frame->function,
                               .file = frame->file,
                               .line = static_cast<std::uint32_t>(frame->position),
                               .python = true});
    } else if (frame->module == nullptr) {
      record.frames.push_back({.offset = frame->position});
    } else {
      const auto inlined = symbolizer.frames_at(*frame->module, frame->position);
      record.frames.insert(record.frames.end(), inlined.begin(), inlined.end());
    }
  }
  drop_start_up(record.frames);
  drop_foreign_call_glue(record.frames);
  return record;
}

}  // namespace

FindingRecord describe(const Finding& finding, Severity severity, os::Symbolizer& symbolizer) {
  const CheckSpec& spec = spec_of(finding.check);
  FindingRecord record{.check = std::string(spec.name),
                       .severity = severity,
                       .action = finding.action,
                       .message = finding.message,
                       .fix = finding.fix.empty() ? std::string(spec.fix) : finding.fix,
                       .pid = os::process_id()};
  for (const LabelledSite& labelled : finding.stacks) {
    if (labelled.site) record.stacks.push_back(describe(labelled, symbolizer));
  }
  const bool has_thread = !record.stacks.empty() && record.stacks[0].tid != 0;
  record.tid = has_thread ? record.stacks[0].tid : os::thread_id();
  return record;
}

}  // namespace cuguard
