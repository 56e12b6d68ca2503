#include "interpose/launcher/programs.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <functional>
#include <system_error>

namespace cuguard::launcher::os {
namespace {

// Returns only on failure, with its cause.
int execute(const Command& command) {
  std::vector<char*> argv;
  for (const std::string& argument : command) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  return errno;
}

Failure failure_to_run(const Command& command, int cause) {
  return Failure("cannot run '" + command[0] + "': " + std::strerror(cause),
                 cause == ENOENT ? Failure::not_found : Failure::cannot_execute);
}

// Starts a child that does not outlive this process, even if this one is killed outright.
pid_t start(const Command& command, const std::function<void()>& prepare_child) {
  // An ignored SIGCHLD would discard the child's status, but the child must inherit it as it was.
  const auto inherited_sigchld = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  int failure_pipe[2];
  const pid_t child = pipe2(failure_pipe, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  int cause = 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(Failure::own);
    std::signal(SIGCHLD, inherited_sigchld);
    prepare_child();
    cause = execute(command);
    [[maybe_unused]] const auto written = write(failure_pipe[1], &cause, sizeof cause);
    _exit(Failure::cannot_execute);
  }
  close(failure_pipe[1]);
  const bool failed = read(failure_pipe[0], &cause, sizeof cause) > 0;
  close(failure_pipe[0]);
  if (failed) {
    waitpid(child, nullptr, 0);
    throw failure_to_run(command, cause);
  }
  return child;
}

// Whoever is at the other end of a pipe must see it close when the program closes it.
void close_all_but_standard_error() {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : descriptors) {
    if (descriptor != STDERR_FILENO) close(descriptor);
  }
}

Outcome outcome_of(int wait_status) {
  if (WIFSIGNALED(wait_status)) return {.signal = WTERMSIG(wait_status)};
  return {.status = WEXITSTATUS(wait_status)};
}

sigset_t set_of(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  return only;
}

// A signal does not say whether it was sent to this process or to its whole group, as by Ctrl-C or
// a notebook's interrupt (killpg), and then the program has it already. So an idle member of the
// group answers, for each signal number sent to it on `socket`, whether it has that signal too. The
// kernel signals a group's newest member first.
[[noreturn]] void witness_group_signals(int socket) {
  // Renamed, or `pkill cuguard` would reach it too and be mistaken for a signal to the group.
  prctl(PR_SET_NAME, "signal-witness");
  std::memset(program_invocation_name, 0,
              std::ifstream("/proc/self/cmdline").ignore(1 << 30).gcount());
  for (int signal = 0; read(socket, &signal, sizeof signal) > 0;) {
    const sigset_t asked = set_of(signal);
    const timespec no_wait{};
    const bool pending = sigtimedwait(&asked, nullptr, &no_wait) == signal;
    send(socket, &pending, sizeof pending, MSG_NOSIGNAL);
  }
  _exit(0);
}

void take_default_action(int signal) {
  const sigset_t only = set_of(signal);
  std::raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace

void become(const Command& command) {
  std::fflush(nullptr);
  throw failure_to_run(command, execute(command));
}

Outcome supervise(const Command& command) {
  sigset_t all;
  sigset_t inherited;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &inherited);
  const pid_t child = start(command, [&] { sigprocmask(SIG_SETMASK, &inherited, nullptr); });
  close_all_but_standard_error();

  // Without a witness, every signal is passed on.
  int ends[2] = {-1, -1};
  const pid_t witness = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 ? fork() : -1;
  close(ends[witness == 0 ? 0 : 1]);
  if (witness == 0) witness_group_signals(ends[1]);
  for (;;) {
    siginfo_t sender{};
    const int signal = sigwaitinfo(&all, &sender);
    if (signal == SIGCHLD) {
      int status = 0;
      if (waitpid(child, &status, WNOHANG | WUNTRACED) != child) continue;
      if (!WIFSTOPPED(status)) {
        if (witness > 0 && kill(witness, SIGKILL) == 0) waitpid(witness, nullptr, 0);
        return outcome_of(status);
      }
      // After Ctrl-Z the shell takes the terminal back only once this process has stopped too. Not
      // for SIGSTOP, whose sender may continue only the child.
      if (WSTOPSIG(status) != SIGSTOP) take_default_action(WSTOPSIG(status));
    } else if (signal > 0) {
      bool group_has_it = false;
      if (send(ends[0], &signal, sizeof signal, MSG_NOSIGNAL) > 0) {
        recv(ends[0], &group_has_it, sizeof group_has_it, 0);
      }
      const bool child_has_it = group_has_it && getpgid(child) == getpgrp();
      const bool child_sent_it = sender.si_code == SI_USER && sender.si_pid == child;
      if (!child_has_it && !child_sent_it) kill(child, signal);
    }
  }
}

Outcome run_quietly(const Command& command) {
  const pid_t child = start(command, [] {
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
  });
  int status = 0;
  waitpid(child, &status, 0);
  return outcome_of(status);
}

void end_like(Outcome outcome) {
  if (outcome.signal == 0) std::exit(outcome.status);
  // A core dump of this process would overwrite the program's.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(outcome.signal, SIG_DFL);
  take_default_action(outcome.signal);
  // The first process of a container cannot be killed from inside it.
  _exit(128 + outcome.signal);
}

}  // namespace cuguard::launcher::os
