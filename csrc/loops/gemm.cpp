// A register-blocked product: a few rows of `a` against a packed panel of `b`, two vectors wide.
#include "loops/gemm.h"

#include "core/threads.h"
#include "loops/fold.h"
#include "loops/odometer.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {
namespace {

constexpr int kRows = 6;         // 12 accumulators, of AVX2's 16 registers
constexpr int64_t kDepth = 192;  // rows of a panel, which stays in L1
constexpr int64_t kRowsPerTask = 96;

struct Shape {
  int64_t m, n, k, a_row, a_column, b_row, b_column;
};

// `out` gains, or starts from `first` and gains, Rows x depth of `a` times the panel.
template <class T, int Bytes, int Rows>
void block(const Shape& s, T* out, const T* first, const T* a, const T* panel, int64_t depth,
           int64_t width) {
  typedef T Vector __attribute__((vector_size(Bytes), aligned(sizeof(T)), may_alias));
  constexpr int kLanes = Bytes / sizeof(T);
  Vector sums[Rows][2] = {};
  for (int64_t k = 0; k < depth; ++k, a += s.a_column) {
    const Vector* b = reinterpret_cast<const Vector*>(panel) + 2 * k;
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      sums[row][0] += a[row * s.a_row] * b[0];
      sums[row][1] += a[row * s.a_row] * b[1];
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row, out += s.n) {
    const T* start = first ? first : out;
    if (width == 2 * kLanes) {
      reinterpret_cast<Vector*>(out)[0] = reinterpret_cast<const Vector*>(start)[0] + sums[row][0];
      reinterpret_cast<Vector*>(out)[1] = reinterpret_cast<const Vector*>(start)[1] + sums[row][1];
    } else {
      const Vector both[2] = {sums[row][0], sums[row][1]};
      for (int64_t i = 0; i < width; ++i) out[i] = start[i] + reinterpret_cast<const T*>(both)[i];
    }
  }
}

// Computes `rows` x `width` of the result.
template <class T, int Bytes>
void task(const Shape& s, T* out, const T* a, const T* b, const T* bias, int64_t rows,
          int64_t width) {
  constexpr int64_t kWidth = 2 * Bytes / sizeof(T);
  alignas(64) T panel[kDepth * kWidth];
  alignas(64) static constexpr T zeros[kWidth] = {};
  int64_t k = 0;
  do {
    const int64_t depth = std::min(kDepth, s.k - k);
    if (width < kWidth) std::fill_n(panel, depth * kWidth, T(0));
    if (s.b_column == 1 && width == kWidth) {
      for (int64_t i = 0; i < depth; ++i)
        std::memcpy(panel + i * kWidth, b + (k + i) * s.b_row, sizeof zeros);
    } else {
      for (int64_t j = 0; j < width; ++j)
        for (int64_t i = 0; i < depth; ++i)
          panel[i * kWidth + j] = b[(k + i) * s.b_row + j * s.b_column];
    }
    const T* first = k ? nullptr : (bias ? bias : zeros);
    int64_t row = 0;
    auto blocks = [&]<int Rows>() {
      for (; row + Rows <= rows; row += Rows)
        block<T, Bytes, Rows>(s, out + row * s.n, first, a + row * s.a_row + k * s.a_column, panel,
                              depth, width);
    };
    blocks.template operator()<kRows>();
    blocks.template operator()<2>();
    blocks.template operator()<1>();
  } while ((k += kDepth) < s.k);
}

// A panel would be mostly padding for a vector, and not worth packing for one use.
template <class T>
void thin_task(const Shape& s, T* out, const T* a, const T* b, const T* bias, int64_t rows,
               int64_t width) {
  for (int64_t row = 0; row < rows; ++row, out += s.n, a += s.a_row) {
    for (int64_t j = 0; j < width; ++j) {
      const T* column = b + j * s.b_column;
      out[j] = sum(s.k, [&](int64_t k) { return a[k] * column[k]; }) + (bias ? bias[j] : 0);
    }
  }
}

bool is_dots(const Shape& s) {
  return std::min(s.m, s.n) <= kThin && s.k >= 8 && s.a_column == 1 && s.b_row == 1;
}

template <class T>
Plan plan(const Layout& out, const Layout& a, const Layout& b) {
  const int row = out.rank() - 2, column = row + 1;
  const Shape s{out.shape[row],    out.shape[column], a.shape[column],  a.strides[row],
                a.strides[column], b.strides[row],    b.strides[column]};
  const auto compute =
      is_dots(s) ? vectorised<thin_task<T>>() : vectorised<task<T, 16>, task<T, 32>, task<T, 64>>();
  const int64_t width = 2 * vector_bytes() / int64_t(sizeof(T));

  Odometer<3> tasks{out.shape, {out.strides, a.strides, b.strides}};
  tasks.shape[row] = ceil_div(s.m, kRowsPerTask);
  tasks.shape[column] = ceil_div(s.n, width);
  tasks.strides[1][column] = tasks.strides[2][row] = 0;
  for (Dims& strides : tasks.strides) strides[row] *= kRowsPerTask, strides[column] *= width;

  const int threads = threads_for(out.numel() * (1 + s.k / (std::min(s.m, s.n) <= kThin ? 2 : 8)));
  return {"loop:gemm", [=](Data data, const double*) {
            parallel_for(tasks.count(), threads, [&](int64_t begin, int64_t end) {
              tasks.walk(begin, end, [&](const auto& at, const Dims& index) {
                const int64_t left = index[column] * width;
                compute(s, as<T>(data[0]) + at[0], as<T>(data[1]) + at[1], as<T>(data[2]) + at[2],
                        data[3] ? as<T>(data[3]) + left : nullptr,
                        std::min(kRowsPerTask, s.m - index[row] * kRowsPerTask),
                        std::min(width, s.n - left));
              });
            });
          }};
}

}  // namespace

Plan gemm(const Layout& out, const Layout& a, const Layout& b, bool bias) {
  // A transposed matrix times a vector is that vector's transpose times a plain matrix.
  if (out.shape.back() == 1 && a.strides.back() != 1 && !bias) {
    const Dims swap = order_with_last(out.rank() - 2, out.rank());
    const Plan swapped = with_compute_type(out.dtype, [&]<class T>() {
      return plan<T>(out.permuted(swap).contiguous_as(out.dtype), b.permuted(swap),
                     a.permuted(swap));
    });
    return {swapped.name, [run = swapped.run](Data data, const double*) {
              std::byte* operands[] = {data[0], data[2], data[1], nullptr};
              run(operands, nullptr);
            }};
  }
  return with_compute_type(out.dtype, [&]<class T>() { return plan<T>(out, a, b); });
}

}  // namespace tinydnn::loops
