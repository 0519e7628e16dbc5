// The buffer pool. A training step asks for the same sizes again and again, and fresh pages from
// the system cost more than most kernels.
#include "core/buffer.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/error.h"
#include "core/platform.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace tinydnn {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = 2 << 20;
// In malloc's heap, small objects would split the holes that large blocks leave, and the heap would
// keep growing. Blocks of this size and more are therefore mapped by themselves.
constexpr int64_t kLeastMapped = 256 << 10;
constexpr int64_t kMostIdleBytes = 1 << 30;
constexpr int64_t kLargestRequest = int64_t(1) << 46;

// Sizes rise in steps of 64 bytes up to 1 KiB, then in eight steps to each doubling.
int size_class_of(int64_t bytes) {
  const uint64_t units = (std::max<int64_t>(bytes, 1) - 1) / kAlignment;
  const int shift = std::max(int(std::bit_width(units)) - 4, 0);
  return 8 * shift + int(units >> shift);
}

int64_t bytes_of(int size_class) {
  const int shift = std::max(size_class / 8 - 1, 0);
  return (int64_t(size_class - 8 * shift + 1) << shift) * kAlignment;
}

// The page after a block stays mapped, in case a primitive's last load reaches into it. On Arm, a
// page may have up to 64 KiB.
int64_t with_next_page(int64_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  return (bytes + 2 * page - 1) & -page;
}

std::byte* allocate(int64_t bytes) {
  if (bytes < kLeastMapped) return static_cast<std::byte*>(std::aligned_alloc(kAlignment, bytes));
  const int64_t kept = with_next_page(bytes), spare = bytes >= 2 * kHugePage ? kHugePage : 0;
  void* mapped =
      mmap(nullptr, kept + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (!spare) return static_cast<std::byte*>(mapped);
  const int64_t before = -reinterpret_cast<intptr_t>(mapped) & (kHugePage - 1);
  std::byte* block = static_cast<std::byte*>(mapped) + before;
  if (before) munmap(mapped, before);
  munmap(block + kept, spare - before);
  platform::advise_huge_pages(block, bytes);
  return block;
}

// Tells AddressSanitizer, which would otherwise take all of a pooled block to be in use.
void mark_usable([[maybe_unused]] std::byte* block, [[maybe_unused]] int size_class,
                 [[maybe_unused]] int64_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(block, bytes_of(size_class));
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
#endif
}

void deallocate(std::byte* block, int size_class) {
  const int64_t bytes = bytes_of(size_class);
  mark_usable(block, size_class, bytes);  // whoever gets these addresses next may use them all
  bytes < kLeastMapped ? std::free(block) : void(munmap(block, with_next_page(bytes)));
}

class Pool {
 public:
  static Pool& instance() {
    // Never destroyed: arrays may outlive static destructors.
    static Pool& pool = *new Pool;
    return pool;
  }

  // Raises `size_class` if it gives a larger block.
  std::byte* take(int& size_class) {
    std::lock_guard lock(mutex_);
    // If more memory is idle than was ever in use, the program's sizes vary.
    if (idle_bytes_ > peak_bytes_) size_class = nearest_idle(size_class);
    const int64_t bytes = bytes_of(size_class);
    std::byte* block;
    if (auto& idle = idle_[size_class]; !idle.empty()) {
      block = idle.back();
      idle.pop_back();
      idle_bytes_ -= bytes;
    } else {
      if (idle_bytes_ > 3 * peak_bytes_) release_idle();  // it has moved on to other sizes
      if (!(block = allocate(bytes))) {
        release_idle();
        if (!(block = allocate(bytes))) return nullptr;
      }
    }
    peak_bytes_ = std::max(peak_bytes_, live_bytes_ += bytes);
    return block;
  }

  void give(std::byte* block, int size_class) {
    const int64_t bytes = bytes_of(size_class);
    std::lock_guard lock(mutex_);
    live_bytes_ -= bytes;
    if (idle_bytes_ + bytes > kMostIdleBytes) return deallocate(block, size_class);
    idle_[size_class].push_back(block);
    idle_bytes_ += bytes;
  }

  void shrink() {
    std::lock_guard lock(mutex_);
    release_idle();
  }

 private:
  Pool() {
    // A child must not inherit the lock from a thread that it does not have.
    auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  // The least class with an idle block of up to twice the size, or else the class itself.
  int nearest_idle(int size_class) const {
    for (int larger = size_class; larger <= size_class + 8; ++larger)
      if (!idle_[larger].empty()) return larger;
    return size_class;
  }

  void release_idle() {
    for (int size_class = 0; size_class < std::ssize(idle_); ++size_class) {
      for (std::byte* block : idle_[size_class]) deallocate(block, size_class);
      idle_[size_class].clear();
    }
    idle_bytes_ = 0;
  }

  std::mutex mutex_;
  std::array<std::vector<std::byte*>, 320> idle_;
  int64_t idle_bytes_ = 0, live_bytes_ = 0, peak_bytes_ = 0;
};

}  // namespace

void release_idle_memory() { Pool::instance().shrink(); }

Buffer::Buffer(int64_t bytes) {
  int size_class = size_class_of(bytes);
  std::byte* block = bytes <= kLargestRequest ? Pool::instance().take(size_class) : nullptr;
  if (!block) fail("allocate", "not enough memory for ", bytes, " bytes");
  block_ = {block, ReturnToPool{size_class}};
  mark_usable(block, size_class, bytes);
}

void Buffer::ReturnToPool::operator()(std::byte* block) const {
  mark_usable(block, size_class, 0);
  Pool::instance().give(block, size_class);
}

}  // namespace tinydnn
