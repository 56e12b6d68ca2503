// Starting other programs. Text is UTF-8 on every system.
#pragma once

#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace cuguard::launcher::os {

using Command = std::vector<std::string>;

// Ends the command with one line and a status.
struct Failure : std::runtime_error {
  static constexpr int usage = 2;
  // As in env(1) and timeout(1), which keeps them apart from the statuses that programs choose.
  static constexpr int own = 125;
  static constexpr int cannot_execute = 126;
  static constexpr int not_found = 127;

  explicit Failure(const std::string& message, int exit_status = own)
      : std::runtime_error(message), status(exit_status) {}
  int status;
};

struct Outcome {
  int status = 0;
  int signal = 0;  // the one that killed it

  bool succeeded() const { return status == 0 && signal == 0; }
};

// A path to `library` that LD_PRELOAD can hold: the library's own, or that of a link to it.
std::filesystem::path injectable_path(const std::filesystem::path& library);

// Makes every program started from now on, and its descendants, load `library` first.
void inject_into_programs(const std::filesystem::path& library);

// What stops the system from loading a library into `program`, as in "it is statically linked".
// If the attempt would keep it from starting, this also undoes inject_into_programs().
std::optional<std::string> obstacle_to_injection(const std::string& program);

// Replaces this process with the command, as exec does.
[[noreturn]] void become(const Command& command);

// Runs the command as a child, passes signals on to it, and waits for it. Closes all of this
// process's descriptors but standard error.
Outcome supervise(const Command& command);

// Runs the command with its output discarded.
Outcome run_quietly(const Command& command);

// Ends this process with the same status, or by the same signal.
[[noreturn]] void end_like(Outcome outcome);

}  // namespace cuguard::launcher::os
