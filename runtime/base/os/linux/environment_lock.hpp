#pragma once

namespace cuguard::os {

// setenv may free the list of variables, and glibc does not lock it for readers. So cuguard holds
// this lock to read the list, and its hooks hold it around the host's changes.
class EnvironmentLock {
 public:
  enum class Purpose { read, change };

  explicit EnvironmentLock(Purpose purpose);
  ~EnvironmentLock();
  EnvironmentLock(const EnvironmentLock&) = delete;
  EnvironmentLock& operator=(const EnvironmentLock&) = delete;
};

}  // namespace cuguard::os
