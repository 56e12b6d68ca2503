#include "runtime/report/log.hpp"

#include <array>

#include <fmt/format.h>

#include "policy/log_path.hpp"
#include "policy/text.hpp"
#include "runtime/base/os/environment.hpp"
#include "runtime/base/os/files.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"

namespace cuguard {
namespace {

// Made anew in a forked child, whose %p differs.
struct Log {
  LogPath file = expand_log_path(settings().log_file, os::process_id(), os::environment());
  std::string path = resolve_setting_path(file.path);
  std::atomic<bool> failure_named{false};
  std::atomic<bool> unset_variable_named{false};
};

[[gnu::constructor]] void pin_log_file() {
  if (const char* path = os::environment_variable("CUGUARD_LOG_FILE")) {
    os::pin_if_descriptor(unquote(path));
  }
}

bool colour_is_wanted() {
  const char* no_colour = os::environment_variable("NO_COLOR");
  const char* terminal = os::environment_variable("TERM");
  return (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

template <class Record>
void write_record(void (*write)(os::Compose), const Record& record) {
  std::string text;
  write([&](bool terminal) -> std::string_view {
    return text = settings().format == Format::json
                      ? to_json_line(record)
                      : to_text(record, terminal && colour_is_wanted());
  });
}

void complain(const std::string& message) {
  write_record(os::write_to_standard_error, TroubleRecord{os::process_id(), message});
}

bool write_to_file(os::Compose compose) {
  if (settings().log_file.empty()) return false;
  Log& log = process_state<Log>();
  if (!log.file.unset_variable.empty() && !log.unset_variable_named.exchange(true)) {
    complain(fmt::format("CUGUARD_LOG_FILE: the variable {} is not set, so the log is {}",
                         quoted_input(log.file.unset_variable), quoted_input(log.file.path)));
  }
  const std::error_code error = os::append_to_file(log.path, compose);
  if (error && !log.failure_named.exchange(true)) {
    complain(fmt::format("CUGUARD_LOG_FILE: cannot write to {}: {}; using standard error",
                         quoted_input(log.file.path), error.message()));
  }
  return !error;
}

void write(os::Compose compose) {
  if (!write_to_file(compose)) os::write_to_standard_error(compose);
}

}  // namespace

void open_log() {
  write_to_file([](bool) { return ""; });
}

void write_to_log(const FindingRecord& finding) { write_record(write, finding); }
void write_to_log(const SummaryRecord& summary) { write_record(write, summary); }
void write_to_log(const TroubleRecord& trouble) { write_record(write, trouble); }

void write_stop_to_log(const char* reason) {
  std::array<char, 400> buffer;
  const auto compose = [&](bool) {
    const Settings* loaded = existing_settings();
    return format_stop(buffer, os::process_id(), reason,
                       loaded != nullptr && loaded->format == Format::json);
  };
  try {
    write(compose);
  } catch (const std::bad_alloc&) {
    os::write_to_standard_error(compose);
  }
}

}  // namespace cuguard
