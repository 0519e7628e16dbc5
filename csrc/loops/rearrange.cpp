// Flips, padding from an array's own edges, and triangles, a row at a time.
#include "loops/rearrange.h"

#include <cstring>
#include <utility>

#include "loops/odometer.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int64_t kShortRow = 24;

int64_t length_of(const Runs& runs) {
  int64_t length = 0;
  for (const Run& run : runs) length += run.length;
  return length;
}

// Where each element comes from, if the runs move blocks of `size` elements, each as `block` says.
std::vector<int64_t> sources_of(const Runs& runs, int64_t size, const std::vector<int64_t>& block) {
  std::vector<int64_t> sources;
  for (const Run& run : runs)
    for (int64_t i = 0; i < run.length; ++i)
      for (const int64_t at : block) sources.push_back((run.start + i * run.step) * size + at);
  return sources;
}

// The runs of each axis, with neighbouring axes that stay as they are merged into one.
struct Pattern {
  Pattern(const Dims& shape, const Runs& runs) {
    bool merges = true;
    for (int axis = 0; axis < shape.size(); ++axis) {
      Runs own;
      for (const Run& run : runs)
        if (run.axis == axis) own.push_back(run);
      const bool stays = own.empty();
      if (!stays || !merges) {
        axes.push_back(stays ? Runs{{axis, 0, 1, 1}} : own);
        strides.push_back(0);
      }
      if (stays) axes.back()[0].length *= shape[axis];
      strides.back() = product(shape, axis + 1, shape.size());
      merges = stays;
    }
    // Axes that would make the rows too short become a block, which moves by a table.
    while (axes.size() > 1 && length_of(axes.back()) * std::ssize(block) < kShortRow) {
      block = sources_of(axes.back(), strides.back(), block);
      axes.pop_back();
      strides.erase(strides.size() - 1);
    }
    for (const Runs& axis : axes) rows.shape.push_back(length_of(axis));
    rows.strides[0] = Dims(rows.shape.size(), 0);
    length = std::exchange(rows.shape.back(), 1);
  }

  int64_t source_of(const Dims& row) const {
    int64_t offset = 0;
    for (int axis = 0; axis + 1 < row.size(); ++axis) {
      const Run* run = axes[axis].data();
      int64_t i = row[axis];
      while (i >= run->length) i -= run++->length;
      offset += (run->start + i * run->step) * strides[axis];
    }
    return offset;
  }

  std::vector<Runs> axes{{{0, 0, 1, 1}}};
  Dims strides{0};  // of the source
  Odometer<1> rows;
  int64_t length;  // how many blocks a row has
  std::vector<int64_t> block{0};
};

// Copies `n` blocks, whose sources lie `step` elements apart.
template <class T>
void copy_run(T* __restrict out, const T* in, int64_t step, int64_t n,
              const std::vector<int64_t>& block) {
  const int64_t size = std::ssize(block);
  if (size == 1 && step == 1) {
    std::memcpy(out, in + block[0], n * sizeof(T));
  } else if (size == 1 && step == -1) {
    for (int64_t i = 0, first = block[0]; i < n; ++i) out[i] = in[first - i];
  } else if (size > 8) {
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = 0; j < size; ++j) out[i * size + j] = in[i * step + block[j]];
  } else {
    // The longer loop is the inner one, a stretch of the row at a time.
    for (int64_t first = 0; first < n; first += 256)
      for (int64_t j = 0; j < size; ++j)
        for (int64_t i = first, at = block[j], end = std::min(first + 256, n); i < end; ++i)
          out[i * size + j] = in[i * step + at];
  }
}

// `begin` and `end` count positions over all rows.
template <class T>
void copy_positions(Data data, const Pattern* pattern, int64_t begin, int64_t end) {
  const int64_t length = pattern->length, size = std::ssize(pattern->block);
  const int64_t stride = pattern->strides.back();
  int64_t at = begin / length * length;
  pattern->rows.walk(begin / length, ceil_div(end, length), [&](const auto&, const Dims& row) {
    const T* in = as<T>(data[1]) + pattern->source_of(row);
    for (const Run& run : pattern->axes.back()) {
      const int64_t first = std::max(at, begin), n = std::min(at + run.length, end) - first;
      if (n > 0)
        copy_run(as<T>(data[0]) + first * size, in + (run.start + (first - at) * run.step) * stride,
                 run.step * stride, n, pattern->block);
      at += run.length;
    }
  });
}

template <class T>
void add_strips(Data data, Strips axis, const Runs* runs, int64_t begin, int64_t end) {
  const int64_t inner = axis.inner, length = length_of(*runs);
  axis.walk(begin, end, [&](int64_t outer, int64_t column, int64_t width) {
    T* __restrict out = as<T>(data[0]) + outer * axis.length * inner + column;
    const T* in = as<T>(data[1]) + outer * length * inner + column;
    const bool whole = width == inner;
    for (int64_t i = 0; i < (whole ? 1 : axis.length); ++i)
      std::fill_n(out + i * inner, whole ? axis.length * inner : width, T(0));
    for (const auto [_, start, step, n] : *runs) {
      if (whole && step == 1)
        for (int64_t i = 0; i < n * inner; ++i) out[start * inner + i] += in[i];
      else if (inner == 1)
        for (int64_t i = 0; i < n; ++i) out[start + i * step] += in[i];
      else
        for (int64_t i = 0; i < n; ++i)
          for (int64_t j = 0; j < width; ++j)
            out[(start + i * step) * inner + j] += in[i * inner + j];
      in += n * inner;
    }
  });
}

template <class T>
void add_short_rows(Data data, int64_t length, const std::vector<int64_t>& sources, int64_t begin,
                    int64_t end) {
  T* out = as<T>(data[0]) + begin * length;
  const T* in = as<T>(data[1]) + begin * std::ssize(sources);
  std::fill_n(out, (end - begin) * length, T(0));
  for (; begin < end; ++begin, out += length)
    for (const int64_t at : sources) out[at] += *in++;
}

}  // namespace

Plan copy_runs(const Dims& shape, const Runs& runs, DType dtype) {
  const Pattern pattern(shape, runs);
  const int64_t size = size_of(dtype), count = pattern.rows.count() * pattern.length;
  const auto loop = size == 1   ? vectorised<copy_positions<uint8_t>>()
                    : size == 2 ? vectorised<copy_positions<uint16_t>>()
                    : size == 4 ? vectorised<copy_positions<uint32_t>>()
                                : vectorised<copy_positions<uint64_t>>();
  return {"loop:copy_runs",
          [=, threads = threads_for(count * std::ssize(pattern.block))](Data data, const double*) {
            parallel_for(count, threads,
                         [&](int64_t begin, int64_t end) { loop(data, &pattern, begin, end); });
          }};
}

Plan add_runs(Axis axis, const Runs& runs, DType dtype) {
  if (axis.inner == 1 && length_of(runs) < kShortRow) {
    const auto loop = dtype == DType::Float32 ? &add_short_rows<float> : &add_short_rows<double>;
    return {"loop:add_runs", [=, sources = sources_of(runs, 1, {0}),
                              threads = threads_for(4 * axis.numel())](Data data, const double*) {
              parallel_for(axis.outer, threads, [&](int64_t begin, int64_t end) {
                loop(data, axis.length, sources, begin, end);
              });
            }};
  }
  const auto loop =
      dtype == DType::Float32 ? vectorised<add_strips<float>>() : vectorised<add_strips<double>>();
  const int threads = threads_for(2 * axis.numel());
  return {"loop:add_runs", [=, strips = Strips(axis, threads)](Data data, const double*) {
            parallel_for(strips.count(), threads, [&](int64_t begin, int64_t end) {
              loop(data, strips, &runs, begin, end);
            });
          }};
}

Plan triangle(const Layout& layout, int64_t diagonal, bool upper) {
  const int64_t height = layout.shape[layout.rank() - 2], width = layout.shape.back();
  const int64_t size = size_of(layout.dtype), bytes = width * size, rows = layout.numel() / width;
  const int64_t shift = std::clamp(diagonal, -height, width) + !upper;
  return {"loop:triangle", [=, threads = threads_for(layout.numel())](Data data, const double*) {
            parallel_for(rows, threads, [=](int64_t begin, int64_t end) {
              for (int64_t row = begin, i = begin % height; row < end; ++row) {
                const int64_t left = std::clamp<int64_t>(i + shift, 0, width) * size;
                const int64_t kept = row * bytes + (upper ? left : 0);
                std::memcpy(data[0] + kept, data[1] + kept, upper ? bytes - left : left);
                std::memset(data[0] + row * bytes + (upper ? 0 : left), 0,
                            upper ? left : bytes - left);
                if (++i == height) i = 0;
              }
            });
          }};
}

}  // namespace tinydnn::loops
