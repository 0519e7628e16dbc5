// A gather shares out its elements. A scatter shares out whole lines along the axis, so that no two
// threads write one element and the result does not depend on their number.
#include "loops/along.h"

#include <cstring>
#include <utility>

#include "loops/axis.h"
#include "loops/index.h"
#include "loops/odometer.h"

namespace tinydnn::loops {
namespace {

// An offset or a step, in elements, for each operand.
struct Steps {
  int64_t table, values, indices;

  Steps operator*(int64_t n) const { return {table * n, values * n, indices * n}; }
  Steps operator+(Steps other) const {
    return {table + other.table, values + other.values, indices + other.indices};
  }
};

// The elements of a shape, as rows of `length`. The table's offsets leave out the indexed axis.
struct Walk {
  Walk(const Along& along, const Dims& shape, bool in_table_order)
      : size(along.table.shape[along.axis]), stride(along.table.strides[along.axis]) {
    Layout table{shape, along.table.strides};
    table.strides[along.axis] = 0;
    const Layout values{shape, along.values.strides}, indices{shape, along.indices.strides};
    const Layouts all = simplified({in_table_order ? table : values, table, values, indices});
    const int last = all[0].rank() - 1;
    length = all[0].shape[last];
    step = {all[1].strides[last], all[2].strides[last], all[3].strides[last]};
    rows = {all[0].shape, {all[1].strides, all[2].strides, all[3].strides}};
    rows.shape[last] = 1;
  }

  // Calls `visit(offsets, count)` for the parts of rows that hold the units numbered `begin` to
  // `end`. A unit is `width` elements of a row, or what is left at its end.
  template <class Visit>
  void for_parts(int64_t begin, int64_t end, int64_t width, const Visit& visit) const {
    const int64_t units = ceil_div(length, width);
    int64_t first = begin / units * units;
    rows.walk(begin / units, ceil_div(end, units), [&](const auto& at, const Dims&) {
      const int64_t start = std::max<int64_t>(begin - first, 0) * width;
      visit(Steps{at[0], at[1], at[2]} + step * start,
            std::min((end - first) * width, length) - start);
      first += units;
    });
  }

  int64_t size, stride;  // of the table's indexed axis
  int64_t length;
  Steps step;
  Odometer<3> rows;
};

[[noreturn]] void refuse(const std::string& op, int64_t index, int64_t size) {
  fail(op.c_str(), "index ", index, " is out of range for a dim of size ", size);
}

template <class T>
void gather_part(Data data, const Walk& walk, const std::string& op, Steps at, int64_t n) {
  T* __restrict out = as<T>(data[0]) + at.values;
  const T* table = as<T>(data[1]) + at.table;
  const int64_t *indices = as<int64_t>(data[2]) + at.indices, size = walk.size;
  const int64_t stride = walk.stride;
  const Steps step = walk.step;
  auto offset = [&](int64_t index) {
    if (uint64_t(index) >= uint64_t(size)) [[unlikely]]
      refuse(op, index, size);
    return index * stride;
  };
  if (step.indices == 0 && step.table == 1 && step.values == 1)
    return void(std::memcpy(out, table + offset(*indices), n * sizeof(T)));
  for (int64_t i = 0; i < n; ++i)
    out[i * step.values] = table[i * step.table + offset(indices[i * step.indices])];
}

template <class T, class Value, bool Accumulate>
void scatter_run(Data data, int64_t stride, Steps at, Steps step, int64_t n) {
  T* __restrict table = as<T>(data[0]) + at.table;
  const Value* values = as<Value>(data[1]) + at.values;
  const int64_t* indices = as<int64_t>(data[2]) + at.indices;
  auto put = [](T& to, Value from) {
    to = Accumulate ? cast<T>(cast<Compute<T>>(to) + cast<Compute<T>>(from)) : cast<T>(from);
  };
  if (step.indices == 0 && step.table == 1 && step.values == 1) {
    table += *indices * stride;
    for (int64_t i = 0; i < n; ++i) put(table[i], values[i]);
  } else {
    for (int64_t i = 0; i < n; ++i)
      put(table[i * step.table + indices[i * step.indices] * stride], values[i * step.values]);
  }
}

// Integers can be added in any order, so for one long line each thread has tables of its own. It
// takes them in turn, because an addition has to wait for the last one to the same element.
constexpr int kTallies = 4;
void tally(Data data, const Walk& walk, Steps down, int64_t length, int threads) {
  parallel_for(length, threads, [&, down](int64_t begin, int64_t end) {
    std::vector<uint64_t> tallies(walk.size * kTallies);
    const int64_t *values = as<int64_t>(data[1]), *indices = as<int64_t>(data[2]);
    for (int64_t i = begin; i < end; ++i)
      tallies[indices[i * down.indices] * kTallies + (i & (kTallies - 1))] +=
          values[i * down.values];
#pragma omp critical
    for (int64_t i = 0; i < std::ssize(tallies); ++i)
      as<uint64_t>(data[0])[i / kTallies * walk.stride] += tallies[i];
  });
}

}  // namespace

Plan gather_along(const Along& along) {
  const Walk walk(along, along.values.shape, false);
  const int64_t count = along.values.numel();
  return with_type(along.table.dtype, [&]<class T>() -> Plan {
    return {"loop:gather_along",
            [=, op = along.op, threads = threads_for(4 * count)](Data data, const double*) {
              parallel_for(count, threads, [&](int64_t begin, int64_t end) {
                walk.for_parts(begin, end, 1,
                               [&](Steps at, int64_t n) { gather_part<T>(data, walk, op, at, n); });
              });
            }};
  });
}

Plan scatter_along(const Along& along, bool accumulate) {
  Dims lines = along.values.shape;
  const int64_t length = std::exchange(lines[along.axis], 1), distinct = along.indices.extent();
  const Walk walk(along, lines, true);
  const Steps down{0, along.values.strides[along.axis], along.indices.strides[along.axis]};
  // Lines whose elements lie side by side go in strips, so that cache lines are used whole.
  const bool in_strips = walk.length > 1 && (walk.step.table < walk.stride || length == 1);
  const int threads = threads_for(4 * along.values.numel());
  const Strips strips({walk.rows.count(), length, walk.length}, threads, in_strips ? 16 : 1);
  const bool tallies = accumulate && along.table.dtype == DType::Int64 &&
                       length == along.values.numel() &&
                       length / (8 * kTallies * threads) > walk.size;
  return with_type(along.table.dtype, [&]<class T>() -> Plan {
    const auto run = along.values.dtype != along.table.dtype ? &scatter_run<double, float, true>
                     : accumulate                            ? &scatter_run<T, T, true>
                                                             : &scatter_run<T, T, false>;
    auto scatter = [=](Data data, Steps at, int64_t n) {
      if (!in_strips)
        for (int64_t i = 0; i < n; ++i) run(data, walk.stride, at + walk.step * i, down, length);
      for (int64_t first = 0; in_strips && first < n; first += strips.width)
        for (int64_t i = 0; i < length; ++i)
          run(data, walk.stride, at + walk.step * first + down * i, walk.step,
              std::min(strips.width, n - first));
    };
    return {"loop:scatter_along",
            [=, op = along.op, checkers = threads_for(distinct)](Data data, const double*) {
              parallel_for(distinct, checkers, [&](int64_t begin, int64_t end) {
                if (const int64_t* bad =
                        first_outside(as<int64_t>(data[2]) + begin, end - begin, 0, walk.size))
                  refuse(op, *bad, walk.size);
              });
              if (tallies) return tally(data, walk, down, length, threads);
              parallel_for(strips.count(), threads, [&](int64_t begin, int64_t end) {
                walk.for_parts(begin, end, strips.width,
                               [&](Steps at, int64_t n) { scatter(data, at, n); });
              });
            }};
  });
}

}  // namespace tinydnn::loops
