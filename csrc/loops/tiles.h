// What matrix products and attention are built from: packing and multiplying blocks that fit in
// cache, on the calling thread. For float, double and int64_t.
#pragma once

#include "core/buffer.h"
#include "core/threads.h"
#include "loops/vectorise.h"

namespace tinydnn::loops {

template <class T>
struct Matrix {
  T* data;
  int64_t row, column = 1;  // strides

  T& operator()(int64_t i, int64_t j) const { return data[i * row + j * column]; }
  Matrix from(int64_t i, int64_t j) const { return {&(*this)(i, j), row, column}; }
  Matrix transposed() const { return {data, column, row}; }
};

template <class T>
struct Tiles {
  // Copies [rows, columns] into rows of adjacent elements, each padded with zeros to whole vectors.
  void (*pack)(const Matrix<T>& to, const Matrix<T>& from, int64_t rows, int64_t columns);
  // out = start + a b, where `a` is [m, k] with any strides. The rows of the others are adjacent
  // elements, and b's are padded to whole vectors. `start` may be `out`, or have no data.
  void (*multiply)(const Matrix<T>& out, const Matrix<T>& start, const Matrix<T>& a,
                   const Matrix<T>& b, int64_t m, int64_t n, int64_t k);
  int64_t lanes;  // of a vector
  int64_t width;  // the most columns that `multiply` takes in one pass over `a`

  static Tiles for_this_cpu();
  int64_t padded(int64_t columns) const { return (columns + lanes - 1) & -lanes; }
};

// A row pitch for `floats` elements. Rows that lie an odd number of cache lines apart are spread
// over all of the cache's sets.
constexpr int64_t odd_lines(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

// Room for packed blocks; a thread has one at a time. Up to a size it is the same memory each time,
// because a buffer from the pool may last have been in another core's cache.
class Scratch {
 public:
  static constexpr int64_t kOwnBytes = 512 << 10;

  explicit Scratch(int64_t bytes);

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  Buffer pooled_;
  std::byte* data_;
};

}  // namespace tinydnn::loops
