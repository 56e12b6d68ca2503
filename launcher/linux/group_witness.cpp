#include "launcher/linux/group_witness.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>

namespace cuguard::launcher::os {
namespace {

// Otherwise `pkill cuguard` would reach the witness too, and pass for a signal to the group.
void drop_name() {
  prctl(PR_SET_NAME, "signal-witness");
  std::ifstream command_line("/proc/self/cmdline");
  std::memset(program_invocation_name, 0, command_line.ignore(1 << 30).gcount());
}

[[noreturn]] void answer_until_closed(int socket) {
  drop_name();
  for (int signal = 0; read(socket, &signal, sizeof signal) == sizeof signal;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, signal);
    const timespec no_wait{};
    const bool pending = sigtimedwait(&asked, nullptr, &no_wait) == signal;
    send(socket, &pending, sizeof pending, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

// The program is already running, so a failure here only leaves every answer "no".
GroupWitness::GroupWitness() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) return;
  pid_ = fork();
  close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ == 0) answer_until_closed(ends[1]);
  socket_ = ends[0];
}

GroupWitness::~GroupWitness() {
  close(socket_);
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool GroupWitness::received(int signal) const {
  bool pending = false;
  return send(socket_, &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
         read(socket_, &pending, sizeof pending) > 0 && pending;
}

}  // namespace cuguard::launcher::os
