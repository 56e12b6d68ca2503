#pragma once

#include <sys/types.h>

namespace cuguard::launcher::os {

// A signal does not say whether it was sent to one process or to its whole group, as the terminal,
// killpg and timeout do. This idle member of the group tells the two apart by having it too.
//
// The kernel signals a group's newest member first, so the witness has a signal before its parent.
// Make it with the signals blocked.
class GroupWitness {
 public:
  GroupWitness();
  ~GroupWitness();
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;

  // Whether the witness has had the signal since it was last asked.
  bool received(int signal) const;

 private:
  int socket_ = -1;
  pid_t pid_ = -1;
};

}  // namespace cuguard::launcher::os
