#include "os/os.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace fake::os {
namespace {

// /proc/self/mem ignores protection. It is opened for each use because hosts close descriptors that
// are not theirs, and so it comes second to the call that needs none.
template <class Direct, class ThroughFile>
bool transfer(Direct direct, ThroughFile through_file, void* buffer, void* place, size_t size) {
  const int host_errno = errno;
  const iovec local{buffer, size};
  const iovec remote{place, size};
  bool whole = direct(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
  if (!whole) {
    const int file = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    whole = through_file(file, buffer, size, reinterpret_cast<off_t>(place)) ==
            static_cast<ssize_t>(size);
    if (file >= 0) close(file);
  }
  errno = host_errno;
  return whole;
}

}  // namespace

void* reserve_pages(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

void release_pages(void* pages, std::size_t size) { munmap(pages, size); }

bool commit_pages(void* pages, std::size_t size) {
  return mprotect(pages, size, PROT_READ | PROT_WRITE) == 0;
}

void decommit_pages(void* pages, std::size_t size) {
  madvise(pages, size, MADV_DONTNEED);
  mprotect(pages, size, PROT_NONE);
}

void set_host_access(void* pages, std::size_t size, bool open) {
  mprotect(pages, size, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

bool read_memory(void* buffer, const void* from, std::size_t size) {
  return transfer(process_vm_readv, pread, buffer, const_cast<void*>(from), size);
}

bool write_memory(void* to, const void* buffer, std::size_t size) {
  return transfer(process_vm_writev, pwrite, const_cast<void*>(buffer), to, size);
}

void call_in_forked_child(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

}  // namespace fake::os
