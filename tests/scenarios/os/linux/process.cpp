#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <system_error>
#include <thread>

#include "tests/scenarios/os/os.hpp"

namespace scenarios::os {
namespace {

std::vector<std::string> child_variables(const Command& command) {
  Environment variables = command.environment;
  // The thread cache would keep freed blocks from being overwritten.
  variables.emplace("GLIBC_TUNABLES", "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0");
  variables.erase("LD_PRELOAD");

  std::filesystem::path library = command.guard_library;
  if (library.string().find(' ') != std::string::npos) {
    // A space separates the entries of LD_PRELOAD, but not those of the search path.
    std::string& folders = variables["LD_LIBRARY_PATH"];
    folders = library.parent_path().string() + (folders.empty() ? "" : ":") + folders;
    library = library.filename();
  }
  if (!library.empty() && command.emulator.empty()) variables["LD_PRELOAD"] = library;
  // The library is for the emulated program, not for the emulator.
  if (!library.empty() && !command.emulator.empty()) {
    variables["QEMU_SET_ENV"] = "LD_PRELOAD=" + library.string();
  }

  std::vector<std::string> assignments;
  for (const auto& [name, value] : variables) {
    assignments.push_back(std::string(name).append("=").append(value));
  }
  return assignments;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

pid_t spawn(const Command& command) {
  std::vector<std::string> words = command.emulator;
  words.insert(words.end(), command.words.begin(), command.words.end());
  std::vector<std::string> variables = child_variables(command);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, command.output_file.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0].c_str(), &actions, nullptr,
                                 null_terminated(words).data(), null_terminated(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);
  return child;
}

}  // namespace

Exit run(const Command& command) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);

  const pid_t child = spawn(command);
  const auto deadline = std::chrono::steady_clock::now() + command.timeout;
  int status = 0;
  for (pid_t ended = 0; ended != child; ended = waitpid(child, &status, WNOHANG)) {
    if (ended < 0) throw std::system_error(errno, std::generic_category(), "waitpid");
    if (std::chrono::steady_clock::now() > deadline) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return {Exit::timed_out};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
  if (WIFEXITED(status)) return {Exit::returned, WEXITSTATUS(status)};
  const int number = WTERMSIG(status);
  if (number == SIGSEGV || number == SIGBUS) return {Exit::faulted, number};
  return {number == SIGABRT ? Exit::aborted : Exit::killed, number};
}

std::vector<std::string> arguments(int argc, char** argv) { return {argv + 1, argv + argc}; }

Environment environment() {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string assignment = *entry;
    const std::size_t equals = assignment.find('=');
    variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

std::string executable_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

bool heap_reissues_in_order() { return true; }

unsigned thread_id() { return static_cast<unsigned>(syscall(SYS_gettid)); }

}  // namespace scenarios::os
