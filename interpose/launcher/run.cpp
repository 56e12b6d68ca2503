// cuguard run
#include <fstream>
#include <random>

#include "interpose/launcher/commands.hpp"
#include "policy/log_path.hpp"
#include "policy/run_state.hpp"
#include "policy/utf8_path.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

std::string absolute_log_pattern(std::string pattern) {
  // Only a %q{VAR} at the very start may expand to a folder, so it must be expanded before the
  // working directory is put in front. One that is still unset is taken to be a file's name.
  if (pattern.starts_with("%q{")) {
    const std::size_t length = pattern.find('}') + 1;
    const fs::path value =
        utf8_path(expand_log_path(pattern.substr(0, length), 0, os::environment()).path);
    if (value.is_absolute()) return pattern;
    if (value.has_parent_path() || value == "..") {
      pattern.replace(0, length, literal_log_pattern(value));
    }
  }
  return (utf8_path(literal_log_pattern(fs::current_path())) / utf8_path(pattern)).string();
}

// Each process resolves a relative path by itself, and may have changed folder by then.
void make_paths_absolute(const Settings& settings) {
  if (!settings.suppressions.empty()) {
    export_setting("--suppressions", fs::absolute(utf8_path(settings.suppressions)).string());
  }
  if (!settings.log_file.empty() && !utf8_path(settings.log_file).is_absolute()) {
    export_setting("--log-file", absolute_log_pattern(settings.log_file));
  }
}

void touch(const fs::path& file) { std::ofstream(file, std::ios::app).close(); }

// The folder for the files of policy/run_state.hpp. Anyone may write in it, since a process of the
// job may change its user, but its name is random and `parent` cannot be listed.
fs::path make_folder_for_marks(const fs::path& parent) {
  std::random_device random;
  fs::path marks = parent / (std::to_string(random()) + '-' + std::to_string(random()));
  fs::create_directory(marks);
  fs::permissions(marks, fs::perms::all);
  fs::permissions(parent, fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
  return marks;
}

// Runs the command as a child, and returns how this process should end.
os::Outcome watch_tree(const os::Command& command, bool require_cuda, int error_exitcode) {
  const auto enclosing = os::variable(run_state::variable);
  const os::TemporaryFolder temporary;
  const fs::path marks = make_folder_for_marks(temporary.path);
  // A clean-up that deletes the job's marks deletes this older file too, and so is noticed.
  const fs::path canary = marks / "started";
  touch(canary);
  os::set_variable(run_state::variable, marks.string());

  const os::Outcome outcome = os::supervise(command);
  const auto collect = [&](const char* mark) {
    const bool made = fs::exists(marks / mark);
    // If this command runs under another `cuguard run`, that one must see the mark too.
    if (made && enclosing) touch(utf8_path(*enclosing) / mark);
    return made;
  };
  const bool cuda_missing = !collect(run_state::cuda_seen) && require_cuda;
  const bool had_finding = collect(run_state::finding);
  if (outcome.succeeded() && !fs::exists(canary)) {
    throw os::Failure("cannot tell what was found: the files in " + temporary.path.string() +
                      " were removed; give the program a temporary folder of its own");
  }
  if (cuda_missing) complain("--require-cuda: no CUDA call was seen in '" + command[0] + "'");
  if (!outcome.succeeded()) return outcome;
  return {.status = cuda_missing ? os::Failure::own : had_finding ? error_exitcode : 0};
}

}  // namespace

void run(const os::Command& command, bool require_cuda) {
  // Bad variables are named by the library, in the log.
  const Settings settings = parse_settings(os::environment()).settings;
  make_paths_absolute(settings);
  os::inject_into_programs(find_library());
  if (const auto obstacle = os::obstacle_to_injection(command[0])) {
    complain("'" + command[0] + "' runs unguarded: " + *obstacle + ", so it cannot be preloaded");
  }
  if (!require_cuda && !settings.error_exitcode) os::become(command);

  // Only this command applies the exit code. In the job, it would make a worker with a finding look
  // to its own parent as if it had failed.
  if (settings.error_exitcode) export_setting("--error-exitcode", std::nullopt);
  os::end_like(watch_tree(command, require_cuda, settings.error_exitcode.value_or(0)));
}

}  // namespace cuguard::launcher
