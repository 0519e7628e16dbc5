// Sharing memory between processes. To the engine it is borrowed memory, which may change unseen.
#include "bindings/sharing.h"

#include <nanobind/stl/shared_ptr.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "bindings/bindings.h"
#include "core/platform.h"
#include "core/queue.h"

namespace tinydnn {
namespace {

constexpr int64_t kSpare = 4096;  // in case a primitive's last load reaches past the end

[[noreturn]] void fail_with_errno(int fd) {
  PyErr_SetFromErrno(PyExc_OSError);
  if (fd >= 0) close(fd);
  throw nb::python_error();
}

// A file without a name, so the system frees it when its last process ends, however that ends.
struct Mapping {
  int fd;
  int64_t bytes;
  std::byte* data;

  // Takes over the descriptor.
  explicit Mapping(int descriptor) : fd(descriptor) {
    struct stat status;
    if (fstat(fd, &status)) fail_with_errno(fd);
    void* mapped = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) fail_with_errno(fd);
    bytes = status.st_size - kSpare, data = static_cast<std::byte*>(mapped);
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { munmap(data, bytes + kSpare), close(fd); }

  std::byte* at(int64_t start, int64_t count) const {
    if (start < 0 || count < 0 || count > bytes - start)
      fail("share_memory_", count, " bytes at ", start, " do not fit in a mapping of ", bytes);
    return data + start;
  }
};

int new_shared_file(int64_t bytes) {
  const int fd = platform::unnamed_file();
  if (fd < 0 || ftruncate(fd, bytes + kSpare)) fail_with_errno(fd);
  return fd;
}

// The deleter of a shared storage's owner, by which such a storage is known.
struct InMapping {
  std::shared_ptr<Mapping> mapping;
  std::shared_ptr<void> former;  // the owner of memory that NumPy arrays still show
  void operator()(void*) const {}
};

InMapping* mapping_of(const Array& x) { return std::get_deleter<InMapping>(x.memory()->owner); }

// The storage itself moves, so that all its views, and the tape's saved arrays, move with it.
void move_to_mapping(const Array& x, std::shared_ptr<Mapping> mapping, int64_t start) {
  // A queue's thread may be sending the tensor while another thread's kernel writes it.
  for (int64_t writes = -1; writes != x.memory()->writes;) {
    flush_all();
    expose(x, true);
    writes = x.memory()->writes;
    wait_for_long_runs();
  }
  if (mapping_of(x)) return;
  const std::shared_ptr<Storage> memory = x.memory();
  std::byte* place = mapping->at(start, memory->bytes);
  if (memory->bytes) std::memcpy(place, memory->data, memory->bytes);
  std::shared_ptr<void> former = memory->owner;
  if (!former) former = std::make_shared<Buffer>(std::move(memory->buffer));
  memory->owner = {place, InMapping{mapping, memory->numpy_views ? former : nullptr}};
  memory->data = place;
  memory->exclusive = memory->is_number = false;
  wait_for_long_runs();  // they may still be reading the former memory
}

}  // namespace

void bind_sharing(nb::module_& module) {
  nb::class_<Mapping>(module, "Mapping", nb::is_weak_referenceable())
      .def(nb::init<int>())
      .def_ro("fd", &Mapping::fd)
      .def_ro("size", &Mapping::bytes)
      .def(
          "array",
          [](std::shared_ptr<Mapping> self, int64_t start, const Dims& shape, const Dims& strides,
             DType dtype) {
            const Layout layout{shape, strides, dtype};
            std::byte* place = self->at(start, layout.extent() * size_of(dtype));
            return Array::borrowed(layout, place, {place, InMapping{self, nullptr}}, false);
          },
          "An array whose first element is `start` bytes into the mapping.");
  module.def("new_shared_file", &new_shared_file, "A descriptor for a Mapping of so many bytes.")
      .def("move_to_mapping", &move_to_mapping)
      .def(
          "place_in_mapping",
          [](const Array& x) -> std::optional<std::pair<std::shared_ptr<Mapping>, int64_t>> {
            const InMapping* found = mapping_of(x);
            if (!found) return std::nullopt;
            return std::pair(found->mapping, x.numel() ? x.data() - found->mapping->data : 0);
          },
          "The mapping that holds an array, and how many bytes into it the first element is.");
}

}  // namespace tinydnn
