// The stride arithmetic of each view, with its argument checks.
#include "core/views.h"

namespace tinydnn {

Dims resolve_shape(const char* op, const Array& x, Dims shape) {
  const Dims asked = shape;
  int64_t* open = std::find(shape.begin(), shape.end(), -1);
  if (std::count(open, shape.end(), -1) > 1) fail(op, "shape ", asked, " has more than one -1");
  if (open != shape.end()) *open = 1;
  check_shape(op, shape);
  if (open != shape.end()) {
    const int64_t known = product(shape, 0, shape.size());
    if (known == 0) fail(op, "the -1 in shape ", asked, " could be any size");
    *open = x.numel() / known;
  }
  if (product(shape, 0, shape.size()) != x.numel())
    fail(op, "shape ", asked, " does not fit the ", x.numel(), " elements of shape ", x.shape);
  return shape;
}

std::optional<Array> try_view(const Array& x, const Dims& shape) {
  Layout layout = Layout::contiguous(shape, x.dtype);
  if (x.is_contiguous()) return x.viewed(layout);
  // From the inside out, each new axis takes its elements from an evenly spaced run of old axes.
  int old = x.rank();
  int64_t left = 1, step = 1;
  for (int axis = shape.size(); axis--;) {
    while (left % shape[axis] != 0) {
      if (x.shape[--old] == 1) continue;
      if (left == 1) step = x.strides[old];
      if (x.strides[old] != step * left) return std::nullopt;
      left *= x.shape[old];
    }
    layout.strides[axis] = step;
    step *= shape[axis];
    left /= shape[axis];
  }
  return x.viewed(layout);
}

Array view(const Array& x, const Dims& shape) {
  if (auto result = try_view(x, resolve_shape("view", x, shape))) return *result;
  fail("view", "shape ", x.shape, " with strides ", x.strides, " cannot be viewed as ", shape,
       "; use .reshape(...)");
}

Array permute(const Array& x, Dims dims) {
  if (dims.size() != x.rank())
    fail("permute", "dims ", dims, " do not name each dim of shape ", x.shape);
  Dims seen(x.rank(), 0);
  for (int64_t& dim : dims) {
    dim = wrap_dim("permute", dim, x.rank());
    if (seen[dim]++) fail("permute", "dim ", dim, " appears twice in ", dims);
  }
  return x.viewed(x.permuted(dims));
}

Array transpose(const Array& x, int64_t dim0, int64_t dim1) {
  const int a = wrap_dim("transpose", dim0, x.rank()), b = wrap_dim("transpose", dim1, x.rank());
  Array result = x;
  if (a != b) {
    std::swap(result.shape[a], result.shape[b]);
    std::swap(result.strides[a], result.strides[b]);
  }
  return result;
}

Array expand(const Array& x, Dims shape) {
  const int added = shape.size() - x.rank();
  for (int axis = 0; added >= 0 && axis < x.rank(); ++axis)
    if (shape[added + axis] == -1) shape[added + axis] = x.shape[axis];
  check_shape("expand", shape);
  if (!broadcasts_to(x.shape, shape))
    fail("expand", "shape ", x.shape, " cannot expand to ", shape, ": only sizes of 1 can grow");
  return x.viewed(x.broadcast_to(shape));
}

Array unsqueeze(const Array& x, int64_t dim) {
  const int axis = wrap_dim("unsqueeze", dim, x.rank() + 1);
  Array result = x;
  result.shape.insert(axis, 1);
  result.strides.insert(axis, axis < x.rank() ? x.shape[axis] * x.strides[axis] : 1);
  return result;
}

Array select(const Array& x, int64_t dim, int64_t index) {
  if (x.rank() == 0) fail<IndexError>("select", "a 0-d tensor has no dim to index");
  const int axis = wrap_dim("select", dim, x.rank());
  const int64_t size = x.shape[axis];
  if (index < -size || index >= size)
    fail<IndexError>("select", "index ", index, " is out of range for a dim of size ", size);
  Array result = x;
  result.offset += (index < 0 ? index + size : index) * x.strides[axis];
  result.shape.erase(axis);
  result.strides.erase(axis);
  return result;
}

Array slice(const Array& x, int64_t dim, int64_t start, int64_t length, int64_t step) {
  if (x.rank() == 0) fail("narrow", "a 0-d tensor has no dim to slice");
  const int axis = wrap_dim("slice", dim, x.rank());
  const int64_t size = x.shape[axis];
  if (step < 1) fail<ValueError>("slice", "step must be positive, got ", step);
  if (start < 0 || start > size)
    fail<IndexError>("narrow", "start ", start, " is out of range for dim ", dim, " of shape ",
                     x.shape);
  if (length < 0 || (length > 0 && (start == size || length - 1 > (size - 1 - start) / step)))
    fail("narrow", length, " elements from ", start, " do not fit dim ", dim, " of shape ",
         x.shape);
  Array result = x;
  result.offset += start * x.strides[axis];
  result.shape[axis] = length;
  if (length > 1) result.strides[axis] *= step;
  return result;
}

Array as_strided(const Array& x, const Dims& shape, const Dims& strides, int64_t offset) {
  check_shape("as_strided", shape);
  const Layout layout{shape, strides, x.dtype};
  bool valid = shape.size() == strides.size();
  __int128 last = __int128(x.offset) + offset;
  const bool starts_inside = last >= 0;
  for (int axis = 0; valid && axis < shape.size(); ++axis) {
    valid = strides[axis] >= 0;
    last += __int128(shape[axis] - 1) * strides[axis];
  }
  if (valid && layout.numel() == 0) return x.viewed(layout);
  if (!valid || !starts_inside || last >= x.storage->bytes / size_of(x.dtype))
    fail("as_strided", "shape ", shape, ", strides ", strides, " and offset ", offset,
         " do not lie within the storage");
  return x.viewed(layout, offset);
}

}  // namespace tinydnn
