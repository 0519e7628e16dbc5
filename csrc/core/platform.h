// All that we ask of the operating system beyond POSIX. Linux has each of these; elsewhere, those
// that only add speed do nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tinydnn::platform {

// A number that tells the calling thread from the process's others. On Linux it is the kernel's.
int64_t thread_id();

// Keeps the calling thread on these CPUs. A refusal costs only speed, so it is ignored.
void bind_this_thread(const std::vector<int>& cpus);

// Asks that mapped memory be backed by huge pages.
void advise_huge_pages(void* start, size_t bytes);

// The descriptor of an empty file in memory that has no name, or else -1 with `errno` set.
int unnamed_file();

}  // namespace tinydnn::platform
