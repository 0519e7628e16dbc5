// Gather and scatter, a run of adjacent elements at a time.
#include "loops/index.h"

#include <numeric>
#include <utility>

#include "loops/odometer.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

Odometer<1> axes_of(const Layout& table, int first, int last) {
  return {{table.shape.begin() + first, table.shape.begin() + last},
          {Dims(table.strides.begin() + first, table.strides.begin() + last)}};
}

// What one index picks out of the table: runs of `length` adjacent elements.
struct Slice {
  Odometer<1> runs;
  int64_t length = 1, numel;

  Slice(const Layout& table, int indexed) {
    runs = axes_of(table, indexed, table.rank());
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

template <class T, class Value>
void add(T* __restrict to, const Value* from, int64_t n) {
  for (int64_t i = 0; i < n; ++i)
    to[i] = cast<T>(cast<Compute<T>>(to[i]) + cast<Compute<T>>(from[i]));
}

bool all_within(const int64_t* values, int64_t n, int64_t lowest, int64_t end) {
  int64_t outside = 0;
  for (int64_t i = 0; i < n; ++i) outside |= (values[i] < lowest) | (values[i] >= end);
  return !outside;
}

void add_offsets(int64_t* __restrict out, const int64_t* indices, int64_t step, int64_t n,
                 int64_t size, int64_t stride, bool first) {
  for (int64_t i = 0; i < n; ++i) {
    const int64_t index = indices[i * step];
    out[i] = (first ? 0 : out[i]) + (index + (index < 0 ? size : 0)) * stride;
  }
}

// Computes the offsets for any stretch of a lookup's positions.
class Offsets {
 public:
  explicit Offsets(const Lookup& lookup) : lookup_(lookup) {
    for (const Layout& layout : lookup.layouts) {
      const Layout simple = simplified({layout.contiguous_as(layout.dtype), layout})[1];
      indices_.push_back(
          {axes_of(simple, 0, simple.rank() - 1), simple.shape.back(), simple.strides.back()});
    }
  }

  void check(Data indices) const {
    for (int axis = 0; axis < lookup_.sizes.size(); ++axis)
      lookup_.check(as<int64_t>(indices[axis]), axis);
  }

  void write(int64_t* out, Data indices, int64_t begin, int64_t end) const {
    for (int axis = 0; begin < end && axis < lookup_.sizes.size(); ++axis) {
      auto add = [&](int64_t first, int64_t at, int64_t step, int64_t n) {
        add_(out + first - begin, as<int64_t>(indices[axis]) + at, step, n, lookup_.sizes[axis],
             lookup_.strides[axis], axis == 0);
      };
      if (indices_.empty()) {
        add(begin, begin, 1, end - begin);
        continue;
      }
      const Rows& rows = indices_[axis];
      int64_t start = begin / rows.length * rows.length;
      rows.starts.walk(begin / rows.length, ceil_div(end, rows.length),
                       [&](const auto& at, const Dims&) {
                         const int64_t first = std::max(start, begin);
                         add(first, at[0] + (first - start) * rows.step, rows.step,
                             std::min(start + rows.length, end) - first);
                         start += rows.length;
                       });
    }
  }

  Buffer all(Data indices) const {
    Buffer buffer(lookup_.count * 8);
    write(buffer.data<int64_t>(), indices, 0, lookup_.count);
    return buffer;
  }

  // Calls `visit(offsets, first position, count)` for a few positions at a time.
  template <class Visit>
  void in_blocks(Data indices, int64_t begin, int64_t end, const Visit& visit) const {
    constexpr int64_t kBlock = 2048;
    int64_t offsets[kBlock];
    for (; begin < end; begin += kBlock) {
      const int64_t n = std::min(kBlock, end - begin);
      write(offsets, indices, begin, begin + n);
      visit(offsets, begin, n);
    }
  }

 private:
  struct Rows {
    Odometer<1> starts;
    int64_t length, step;
  };

  Lookup lookup_;
  std::vector<Rows> indices_;
  decltype(&add_offsets) add_ = vectorised<add_offsets>();
};

template <class T, class Value>
Plan scatter_rows(const Lookup& lookup, const Layout& table, bool repeated, bool accumulate) {
  const Slice slice(table, lookup.first + lookup.sizes.size());
  const Odometer<1> outer = axes_of(table, 0, lookup.first);
  const int64_t count = lookup.count, bytes = slice.length * size_of(table.dtype);
  const int64_t step = repeated ? 0 : slice.numel;
  // Giving threads single elements would cause false sharing of cache lines.
  const int threads = outer.count() == 1 && slice.length < 16
                          ? 1
                          : threads_for(2 * outer.count() * count * slice.numel);
  auto row = [slice, accumulate, add_run = vectorised<add<T, Value>>()](T* target,
                                                                        const Value* values) {
    auto put = [&](T* to, const Value* from, int64_t n) {
      if (accumulate) return n == 1 ? add(to, from, 1) : add_run(to, from, n);
      if constexpr (std::is_same_v<T, Value>) assign(to, from, n);
    };
    if (slice.numel == 1) return put(target, values, 1);
    slice.for_runs([&](int64_t in_table, int64_t in_row) {
      put(target + in_table, values + in_row, slice.length);
    });
  };
  return {"loop:scatter", [=, finder = Offsets(lookup)](Data data, const double*) {
            T* target = as<T>(data[0]);
            const Value* values = as<Value>(data[1]);
            finder.check(data + 2);
            if (outer.count() == 1 && slice.length < 16)
              return finder.in_blocks(data + 2, 0, count,
                                      [&](auto* offsets, int64_t at, int64_t n) {
                                        for (int64_t i = 0; i < n; ++i)
                                          row(target + offsets[i], values + (at + i) * step);
                                      });
            const Buffer buffer = finder.all(data + 2);
            const int64_t* offsets = buffer.data<int64_t>();
            if (outer.count() == 1)
              return Ownership(offsets, count, threads)
                  .for_each(
                      [&](int64_t i) {
                        prefetch_row<true>(target + offsets[i], bytes);
                        prefetch_row(values + i * step, slice.length * int64_t(sizeof(Value)));
                      },
                      [&](int64_t i) { row(target + offsets[i], values + i * step); });
            parallel_for(outer.count(), threads, [&](int64_t begin, int64_t end) {
              const Value* next = values + begin * count * step;
              outer.walk(begin, end, [&](const auto& at, const Dims&) {
                for (int64_t i = 0; i < count; ++i, next += step)
                  row(target + at[0] + offsets[i], next);
              });
            });
          }};
}

}  // namespace

const int64_t* first_outside(const int64_t* indices, int64_t n, int64_t lowest, int64_t end) {
  if (vectorised<all_within>()(indices, n, lowest, end)) return nullptr;
  while (all_within(indices, 1, lowest, end)) ++indices;
  return indices;
}

void Lookup::check(const int64_t* indices, int axis) const {
  const int64_t size = sizes[axis], n = layouts.empty() || !count ? count : layouts[axis].extent();
  if (const int64_t* bad = first_outside(indices, n, wrap ? -size : 0, size))
    fail<IndexError>(op, "index ", *bad, " is out of range for a dim of size ", size);
}

Buffer Lookup::offsets(Data indices) const {
  const Offsets finder(*this);
  finder.check(indices);
  return finder.all(indices);
}

// A position goes to the thread that an even split would give it, because earlier kernels left its
// row in that thread's cache. When several threads claim a key, as detected by hashing, the last
// claim wins; the claims are interleaved, so no thread is favoured. Every thread computes this
// assignment itself, which is faster than reading it from another core's cache.
int64_t Ownership::list(const Scratch& scratch, int64_t first_owner, int64_t last_owner) const {
  int64_t* __restrict owned = scratch.data<int64_t>();
  const int64_t count = count_, shares = std::min(threads_, 256), share = ceil_div(count, shares);
  if (threads_ == 1) return std::iota(owned, owned + count, int64_t(0)), count;
  uint8_t* __restrict owners = scratch.data<uint8_t>() + 8 * count;
  const auto slot = slots();
  for (int64_t turn = 0; turn < share; ++turn)
    for (int64_t i = turn, owner = 0; i < count; i += share) owners[slot(i)] = uint8_t(owner++);
  int64_t n = 0;
  for (int64_t i = 0; i < count; ++i) {
    owned[n] = i;
    n += uint64_t(owners[slot(i)] - first_owner) < uint64_t(last_owner - first_owner);
  }
  return n;
}

// A counting sort by the first position that has the key. A key whose slot another key took first
// gets a run for each position. No branch depends on the keys.
Ownership::Runs Ownership::group(const Scratch& scratch, int64_t n) const {
  const int64_t* __restrict owned = scratch.data<int64_t>();
  uint32_t* __restrict positions = scratch.data<uint32_t>() + 2 * count_;
  uint32_t* __restrict starts = positions + count_;
  uint32_t* __restrict leaders = starts + count_ + 1;
  uint32_t* __restrict sizes = leaders + count_;
  uint32_t* __restrict firsts = sizes + count_;
  const auto slot = slots();
  for (int64_t k = n; k--;) firsts[leaders[k] = uint32_t(slot(owned[k]))] = uint32_t(k);
  std::fill_n(sizes, n, 0);
  for (uint32_t k = 0; k < n; ++k) {
    const uint32_t first = firsts[leaders[k]];
    ++sizes[leaders[k] = keys_[owned[first]] == keys_[owned[k]] ? first : k];
  }
  uint32_t placed = 0, runs = 0;
  for (int64_t k = 0; k < n; ++k) {
    starts[runs] = placed;
    runs += sizes[k] != 0;
    placed += std::exchange(sizes[k], placed);  // from here on, where the run's next position goes
  }
  starts[runs] = placed;
  for (int64_t k = 0; k < n; ++k) positions[sizes[leaders[k]]++] = uint32_t(owned[k]);
  return {positions, starts, runs};
}

Plan gather(const Lookup& lookup, const Layout& table) {
  const Slice slice(table, lookup.first + lookup.sizes.size());
  const Odometer<1> outer = axes_of(table, 0, lookup.first);
  const int64_t count = lookup.count;
  const int threads = threads_for(2 * outer.count() * count * slice.numel);
  return with_type(table.dtype, [&]<class T>() -> Plan {
    auto rows = [slice](T* out, const T* source, const int64_t* offsets, int64_t begin,
                        int64_t end) {
      if (slice.numel == 1) {
        for (int64_t i = begin; i < end; ++i) out[i] = source[offsets[i]];
        return;
      }
      for (int64_t i = begin; i < end; ++i) {
        if (i + 8 < end) prefetch_row(source + offsets[i + 8], slice.length * sizeof(T));
        slice.for_runs([&](int64_t in_table, int64_t in_row) {
          assign(out + i * slice.numel + in_row, source + offsets[i] + in_table, slice.length);
        });
      }
    };
    return {"loop:gather", [=, finder = Offsets(lookup)](Data data, const double*) {
              finder.check(data + 2);
              if (outer.count() == 1)
                return parallel_for(count, threads, [&](int64_t begin, int64_t end) {
                  finder.in_blocks(data + 2, begin, end, [&](auto* offsets, int64_t at, int64_t n) {
                    rows(as<T>(data[0]) + at * slice.numel, as<T>(data[1]), offsets, 0, n);
                  });
                });
              const Buffer offsets = finder.all(data + 2);
              parallel_for(outer.count() * count, threads, [&](int64_t begin, int64_t end) {
                int64_t first = begin / count * count;
                outer.walk(begin / count, ceil_div(end, count), [&](const auto& at, const Dims&) {
                  rows(as<T>(data[0]) + first * slice.numel, as<T>(data[1]) + at[0],
                       offsets.data<int64_t>(), std::max<int64_t>(begin - first, 0),
                       std::min(end - first, count));
                  first += count;
                });
              });
            }};
  });
}

Plan scatter(const Lookup& lookup, const Layout& table, const Layout& rows, bool accumulate) {
  const bool repeated = rows.is_expanded();
  if (rows.dtype != table.dtype) return scatter_rows<double, float>(lookup, table, repeated, true);
  return with_type(table.dtype, [&]<class T>() {
    return scatter_rows<T, T>(lookup, table, repeated, accumulate);
  });
}

}  // namespace tinydnn::loops
