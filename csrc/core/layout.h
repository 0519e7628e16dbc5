// How elements lie in memory: shape, strides and dtype, without the data.
#pragma once

#include <vector>

#include "core/dtype.h"
#include "core/error.h"

namespace tinydnn {

struct Layout {
  Dims shape, strides;  // strides count elements and are never negative
  DType dtype = DType::Float32;

  static Layout contiguous(const Dims& shape, DType dtype);
  // Without gaps, with the axes lying in `order`, outermost first.
  static Layout ordered(const Dims& shape, DType dtype, const Dims& order);
  // With axis 1 innermost.
  static Layout channels_last(const Dims& shape, DType dtype);

  int rank() const { return shape.size(); }
  int64_t numel() const;
  int64_t bytes() const { return numel() * size_of(dtype); }
  // Elements from the first to just past the last.
  int64_t extent() const;
  bool is_contiguous() const;
  // Contiguous in some order of the axes.
  bool is_dense() const;
  // Whether PyTorch takes it for a channels-last image, and so makes a layer's result one too.
  bool suggests_channels_last() const;
  // Whether some axis is broadcast, so that several elements share an address.
  bool is_expanded() const;
  // Whether both put every element at the same offset.
  bool same_strides(const Layout& other) const;
  // The axes, outermost first.
  Dims memory_order() const;

  Layout contiguous_as(DType other) const { return contiguous(shape, other); }
  Layout dense_as(DType other) const { return ordered(shape, other, memory_order()); }
  Layout permuted(const Dims& order) const;
  // `target` must be a shape that this one broadcasts to.
  Layout broadcast_to(const Dims& target) const;
};

using Layouts = std::vector<Layout>;

// The product of `dims[first:last]`.
int64_t product(const Dims& dims, int first, int last);
// Refuses negative sizes, and shapes whose bytes would overflow.
void check_shape(const char* op, const Dims& shape);
Dims broadcast_shapes(const char* op, const Dims& a, const Dims& b);
bool broadcasts_to(const Dims& shape, const Dims& target);
// Turns a dim that may count from the end into an axis. Rank 0 takes 0 and -1, as in PyTorch.
int wrap_dim(const char* op, int64_t dim, int rank);
// The axes 0 to `rank`, with `axis` moved to the end.
Dims order_with_last(int axis, int rank);

// Layouts of one shape, rewritten with the fewest axes (at least one) that visit the same
// elements, in the memory order of the first. Rank is then no limit to a kernel.
Layouts simplified(const Layouts& layouts);

}  // namespace tinydnn
