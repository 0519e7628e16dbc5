// Shape and stride arithmetic.
#include "core/layout.h"

namespace tinydnn {

Layout Layout::contiguous(const Dims& shape, DType dtype) {
  Layout layout{shape, shape, dtype};
  int64_t step = 1;
  for (int axis = shape.size(); axis--;) {
    layout.strides[axis] = step;
    step *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

Layout Layout::ordered(const Dims& shape, DType dtype, const Dims& order) {
  Layout layout{shape, shape, dtype};
  int64_t step = 1;
  for (int i = shape.size(); i--;) {
    layout.strides[order[i]] = step;
    step *= std::max<int64_t>(shape[order[i]], 1);
  }
  return layout;
}

Layout Layout::channels_last(const Dims& shape, DType dtype) {
  return shape.size() < 2 ? contiguous(shape, dtype)
                          : ordered(shape, dtype, order_with_last(1, shape.size()));
}

int64_t Layout::numel() const { return product(shape, 0, rank()); }

int64_t Layout::extent() const {
  if (numel() == 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return last + 1;
}

bool Layout::is_contiguous() const {
  int64_t step = 1;
  for (int axis = rank(); axis--;) {
    if (shape[axis] != 1 && strides[axis] != step) return numel() == 0;
    step *= shape[axis];
  }
  return true;
}

bool Layout::is_dense() const {
  return is_contiguous() || permuted(memory_order()).is_contiguous();
}

bool Layout::is_expanded() const {
  for (int axis = 0; axis < rank(); ++axis)
    if (shape[axis] > 1 && strides[axis] == 0) return numel() > 0;
  return false;
}

bool Layout::same_strides(const Layout& other) const {
  if (shape != other.shape) return false;
  for (int axis = 0; axis < rank(); ++axis)
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  return true;
}

bool Layout::suggests_channels_last() const {
  if (rank() != 4 || numel() == 0 || strides[1] == 0) return false;
  int64_t inner = 0;  // the span of the axes so far
  for (int axis : {1, 3, 2, 0}) {
    // An image of one element is taken to be contiguous.
    if (strides[axis] < inner || (axis == 0 && inner == strides[1])) return false;
    inner = strides[axis] * shape[axis];
  }
  return true;
}

Dims Layout::memory_order() const {
  // Strides of broadcast and size-1 axes say nothing, so those axes keep their places.
  Dims order, places;
  for (int axis = 0; axis < rank(); ++axis) {
    order.push_back(axis);
    if (shape[axis] > 1 && strides[axis] > 0) places.push_back(axis);
  }
  Dims sorted = places;
  std::sort(sorted.begin(), sorted.end(), [&](int64_t a, int64_t b) {
    return strides[a] != strides[b] ? strides[a] > strides[b] : a < b;
  });
  for (int i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Layout Layout::permuted(const Dims& order) const {
  Layout result{{}, {}, dtype};
  for (int64_t axis : order) {
    result.shape.push_back(shape[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Layout Layout::broadcast_to(const Dims& target) const {
  Layout result{target, Dims(target.size(), 0), dtype};
  const int added = target.size() - rank();
  for (int axis = 0; axis < rank(); ++axis)
    if (shape[axis] == target[added + axis]) result.strides[added + axis] = strides[axis];
  return result;
}

int64_t product(const Dims& dims, int first, int last) {
  int64_t result = 1;
  for (int i = first; i < last; ++i) result *= dims[i];
  return result;
}

void check_shape(const char* op, const Dims& shape) {
  int64_t bytes = 8;
  for (int64_t size : shape) {
    if (size < 0) fail(op, "shape ", shape, " has a negative size");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      fail(op, "shape ", shape, " has too many elements");
  }
}

Dims broadcast_shapes(const char* op, const Dims& a, const Dims& b) {
  const bool a_longer = a.size() >= b.size();
  Dims result = a_longer ? a : b;
  const Dims& shorter = a_longer ? b : a;
  for (int i = 0, axis = result.size() - shorter.size(); i < shorter.size(); ++i, ++axis) {
    if (result[axis] == 1) result[axis] = shorter[i];
    if (shorter[i] != 1 && shorter[i] != result[axis])
      fail(op, "shapes ", a, " and ", b, " do not broadcast: their sizes at dim ", axis, " differ");
  }
  return result;
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  const int added = target.size() - shape.size();
  if (added < 0) return false;
  for (int axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1 && shape[axis] != target[added + axis]) return false;
  return true;
}

int wrap_dim(const char* op, int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  if (dim < -count || dim >= count)
    fail<IndexError>(op, "dim ", dim, " is out of range (expected ", -count, " to ", count - 1,
                     ")");
  return int(dim < 0 ? dim + count : dim);
}

Dims order_with_last(int axis, int rank) {
  Dims order;
  for (int other = 0; other < rank; ++other)
    if (other != axis) order.push_back(other);
  if (rank) order.push_back(axis);
  return order;
}

Layouts simplified(const Layouts& layouts) {
  Layouts result;
  for (const Layout& layout : layouts) result.push_back({{}, {}, layout.dtype});
  for (int64_t axis : layouts[0].memory_order()) {
    const int64_t size = layouts[0].shape[axis];
    if (size == 1) continue;
    bool merges = result[0].rank() > 0;
    for (size_t i = 0; merges && i < layouts.size(); ++i)
      merges = result[i].strides.back() == size * layouts[i].strides[axis];
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (!merges) {
        result[i].shape.push_back(1);
        result[i].strides.push_back(0);
      }
      result[i].shape.back() *= size;
      result[i].strides.back() = layouts[i].strides[axis];
    }
  }
  if (result[0].rank() == 0)
    for (Layout& layout : result) layout = Layout::contiguous({1}, layout.dtype);
  return result;
}

}  // namespace tinydnn
