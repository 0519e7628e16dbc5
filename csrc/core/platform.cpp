// Linux's system calls, and what stands in for them on other POSIX systems.
#include "core/platform.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <string>

#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#endif

static_assert(sizeof(void*) == 8 && std::endian::native == std::endian::little,
              "tinydnn needs a 64-bit little-endian CPU");

namespace tinydnn::platform {

#ifdef __linux__

int64_t thread_id() { return syscall(SYS_gettid); }

void bind_this_thread(const std::vector<int>& cpus) {
  std::vector<cpu_set_t> mask(std::ranges::max(cpus) / CPU_SETSIZE + 1);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (int cpu : cpus) CPU_SET_S(cpu, bytes, mask.data());
  sched_setaffinity(0, bytes, mask.data());
}

void advise_huge_pages(void* start, size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

int unnamed_file() { return memfd_create("tinydnn", MFD_CLOEXEC); }

#else

int64_t thread_id() {
  static std::atomic<int64_t> threads = 0;
  thread_local const int64_t own = ++threads;
  return own;
}

void bind_this_thread(const std::vector<int>&) {}

void advise_huge_pages(void*, size_t) {}

int unnamed_file() {
  const std::string name =
      "/tinydnn-" + std::to_string(getpid()) + "-" + std::to_string(thread_id());
  const int fd = shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  if (fd >= 0) shm_unlink(name.c_str());
  return fd;
}

#endif

}  // namespace tinydnn::platform
