// Gather and scatter, a run of adjacent elements at a time.
#include "loops/index.h"

#include "loops/odometer.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

// What one index picks out of the table: runs of `length` adjacent elements.
struct Slice {
  Odometer<1> runs;
  int64_t length = 1, numel;

  Slice(const Layout& table, int indexed) {
    runs = {{table.shape.begin() + indexed, table.shape.end()},
            {Dims(table.strides.begin() + indexed, table.strides.end())}};
    numel = runs.count();
    for (int axis = runs.shape.size(); axis--;) {
      if (runs.shape[axis] != 1 && runs.strides[0][axis] != length) break;
      length *= runs.shape[axis];
      runs.shape.erase(axis);
      runs.strides[0].erase(axis);
    }
  }

  // Calls `visit(offset in the table, offset in the contiguous row)` for each run.
  template <class Visit>
  void for_runs(const Visit& visit) const {
    if (runs.shape.empty()) return visit(0, 0);
    int64_t position = 0;
    runs.walk(0, runs.count(), [&](const auto& at, const Dims&) {
      visit(at[0], position);
      position += length;
    });
  }
};

template <class T>
void assign(T* __restrict to, const T* from, int64_t n) {
  if (n == 1)
    *to = *from;
  else
    std::memcpy(to, from, n * sizeof(T));
}

template <class T>
void add(T* __restrict to, const T* from, int64_t n) {
  for (int64_t i = 0; i < n; ++i)
    to[i] = cast<T>(cast<Compute<T>>(to[i]) + cast<Compute<T>>(from[i]));
}

}  // namespace

Buffer Lookup::offsets(Data indices) const {
  Buffer buffer(count * 8);
  int64_t* out = buffer.data<int64_t>();
  std::fill_n(out, count, 0);
  for (int axis = 0; axis < sizes.size(); ++axis) {
    const int64_t size = sizes[axis], stride = strides[axis], lowest = wrap ? -size : 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = as<int64_t>(indices[axis])[i];
      if (index < lowest || index >= size)
        fail<IndexError>(op, "index ", index, " is out of range for a dim of size ", size);
      out[i] += (index < 0 ? index + size : index) * stride;
    }
  }
  return buffer;
}

// A position goes to the thread that an even split gives it to, whose cache holds its row from the
// kernels before. Offsets that several threads claim, found by hashing, are dealt out instead.
Ownership::Ownership(const int64_t* offsets, int64_t count, int threads)
    : count_(count), threads_(threads) {
  if (threads == 1 || count == 0) return;
  const int bits = std::min(int(std::bit_width(uint64_t(count))) + 3, 20);
  auto hash = [&](int64_t i) { return uint64_t(offsets[i]) * 0x9e3779b97f4a7c15; };
  const Buffer table(int64_t(2) << bits);
  uint16_t* claims = table.data<uint16_t>();
  constexpr uint16_t kNobody = 0xffff, kSeveral = 0xfffe;
  std::fill_n(claims, int64_t(1) << bits, kNobody);
  for (int thread = 0; thread < threads; ++thread) {
    for (int64_t i = count * thread / threads; i < count * (thread + 1) / threads; ++i) {
      uint16_t& claim = claims[hash(i) >> (64 - bits)];
      claim = (claim == kNobody) | (claim == thread) ? uint16_t(thread) : kSeveral;
    }
  }
  owners_ = Buffer(2 * count);
  for (int64_t i = 0; i < count; ++i) {
    const uint16_t claim = claims[hash(i) >> (64 - bits)];
    const auto dealt = uint16_t((hash(i) >> 28 & 0xffff) * threads >> 16);
    owners_.data<uint16_t>()[i] = claim == kSeveral ? dealt : claim;
  }
}

Plan gather(const Lookup& lookup, const Layout& table) {
  const Slice slice(table, lookup.sizes.size());
  const int threads = threads_for(2 * lookup.count * slice.numel);
  return with_type(table.dtype, [&]<class T>() -> Plan {
    return {"loop:gather", [=](Data data, const double*) {
              const Buffer buffer = lookup.offsets(data + 2);
              const int64_t* offsets = buffer.data<int64_t>();
              const T* source = as<T>(data[1]);
              parallel_for(lookup.count, threads, [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i) {
                  if (i + 8 < end) prefetch_row(source + offsets[i + 8], slice.length * sizeof(T));
                  slice.for_runs([&](int64_t in_table, int64_t in_row) {
                    assign(as<T>(data[0]) + i * slice.numel + in_row,
                           source + offsets[i] + in_table, slice.length);
                  });
                }
              });
            }};
  });
}

Plan scatter(const Lookup& lookup, const Layout& table, bool accumulate) {
  const Slice slice(table, lookup.sizes.size());
  // Threads that own single elements would fight over cache lines.
  const int threads = slice.length < 16 ? 1 : threads_for(2 * lookup.count * slice.numel);
  return with_type(table.dtype, [&]<class T>() -> Plan {
    const auto write = accumulate ? vectorised<add<T>>() : assign<T>;
    return {"loop:scatter", [=](Data data, const double*) {
              const Buffer buffer = lookup.offsets(data + 2);
              const int64_t* offsets = buffer.data<int64_t>();
              T* target = as<T>(data[0]);
              Ownership(offsets, lookup.count, threads)
                  .for_each(
                      [&](int64_t i) {
                        prefetch_row(target + offsets[i], slice.length * sizeof(T));
                        prefetch_row(as<T>(data[1]) + i * slice.numel, slice.length * sizeof(T));
                      },
                      [&](int64_t i) {
                        slice.for_runs([&](int64_t in_table, int64_t in_row) {
                          write(target + offsets[i] + in_table,
                                as<T>(data[1]) + i * slice.numel + in_row, slice.length);
                        });
                      });
            }};
  });
}

}  // namespace tinydnn::loops
