// Kernels that only move data: copies, conversions and concatenation.
#include <cmath>

#include "core/views.h"
#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

Plan plan_broadcast_copy(const Problem& problem) {
  const Layout& out = problem["result"];
  return plan_copy(out, problem["input"].broadcast_to(out.shape));
}

const Kernel kCopy{{.name = "copy", .outputs = {"result"}, .inputs = {"input"}, .broadcasts = true},
                   plan_broadcast_copy};

// As in PyTorch, a uint8 takes -255 to 255.
void check_fits(const Scalar& value, DType dtype) {
  const double x = std::visit([](auto number) { return double(number); }, value);
  const double limit = std::ldexp(1, 8 * int(size_of(dtype)) - (dtype != DType::UInt8));
  const bool exact = dtype == DType::Int64 && !std::holds_alternative<double>(value);
  if (category(dtype) == 1 && !exact && !(x < limit && x >= -limit + (dtype == DType::UInt8)))
    fail("fill", "the value ", x, " cannot be converted to ", dtype, " without overflow");
}

std::optional<Plan> concat_on_onednn(const Layouts& operands, int axis) {
  const Layout& out = operands[0];
  const Dims order = out.memory_order();
  // It only moves bits, so an element of 8 bytes can pass for two of float32.
  const int64_t parts = size_of(out.dtype) == 8 ? 2 : 1;
  const DType dtype = parts == 2 ? DType::Float32 : out.dtype;
  if (!onednn::takes(dtype) || dtype == DType::Float16 || out.numel() == 0 ||
      parts * out.numel() > INT32_MAX)
    return std::nullopt;
  int64_t rows = 1;
  for (int i = 0; order[i] != axis; ++i) rows *= out.shape[order[i]];
  Dims widths;
  for (size_t i = 1; i < operands.size(); ++i) {
    if (operands[i].dtype != out.dtype || !operands[i].permuted(order).is_contiguous())
      return std::nullopt;
    widths.push_back(parts * operands[i].numel() / rows);
  }
  return onednn::concat(rows, widths, dtype);
}

struct Concat {
  int axis;

  void fields(auto field) { field("axis", axis); }
};

Plan plan_concat(const Problem& problem, const Concat& attributes) {
  const Layout& out = problem["result"];
  const int axis = attributes.axis;
  if (auto plan = concat_on_onednn(problem.operands, axis)) return *plan;
  std::vector<std::pair<int64_t, Plan>> pieces;
  int64_t offset = 0;
  for (const Layout& piece : problem.all("pieces")) {
    pieces.emplace_back(offset, plan_copy({piece.shape, out.strides, out.dtype}, piece));
    offset += piece.shape[axis] * out.strides[axis] * size_of(out.dtype);
  }
  return {"loop:concat", [=](Data data, const double*) {
            for (size_t i = 0; i < pieces.size(); ++i) {
              std::byte* pair[] = {data[0] + pieces[i].first, data[1 + i]};
              pieces[i].second.run(pair, nullptr);
            }
          }};
}

const KernelWith<Concat> kConcat{{.name = "cat", .outputs = {"result"}, .inputs = {"pieces..."}},
                                 plan_concat};

}  // namespace

void copy_into(const Array& out, const Array& from) {
  if (!broadcasts_to(from.shape, out.shape))
    fail("copy_", "shape ", from.shape, " does not broadcast to the destination's ", out.shape);
  if (out.overlaps(from) && !out.same_elements(from))
    return copy_into(out, clone(from, from.dtype));
  launch(kCopy, {&out}, {&from});
}

void fill(const Array& out, const Scalar& value) {
  check_fits(value, out.dtype);
  Array distinct = out;  // filling an expanded array is well defined
  for (int axis = 0; axis < out.rank(); ++axis)
    if (out.strides[axis] == 0) distinct.shape[axis] = std::min<int64_t>(out.shape[axis], 1);
  const Array number = Array::scalar(value, out.dtype);
  launch(kCopy, {&distinct}, {&number});
}

Array clone(const Array& x, DType dtype) {
  Array out = Array::empty_like(x, dtype);
  launch(kCopy, {&out}, {&x});
  return out;
}

Array contiguous(const Array& x) {
  if (x.is_contiguous()) return x;
  Array out = Array::empty(x.shape, x.dtype);
  launch(kCopy, {&out}, {&x});
  return out;
}

Array convert(const Array& x, DType dtype) { return x.dtype == dtype ? x : clone(x, dtype); }

Array reshape(const char* op, const Array& x, const Dims& shape) {
  const Dims resolved = resolve_shape(op, x, shape);
  if (auto view = try_view(x, resolved)) return *view;
  return contiguous(x).viewed(Layout::contiguous(resolved, x.dtype));
}

Array concat(const Arrays& arrays, int64_t dim) {
  if (arrays.empty()) fail<ValueError>("cat", "expected at least one tensor");
  const Array& first = arrays[0];
  if (first.rank() == 0) fail("cat", "0-d tensors have no dim to join along; use stack");
  const int axis = wrap_dim("cat", dim, first.rank());
  Dims shape = first.shape;
  const Dims channels_last = order_with_last(1, first.rank());
  bool reordered = false, shown_last = true, stored_last = first.rank() > 2;
  shape[axis] = 0;
  DType dtype = first.dtype;
  Operands inputs;
  for (const Array& array : arrays) {
    Dims expected = first.shape;
    if (array.rank() == first.rank()) expected[axis] = array.shape[axis];
    if (array.shape != expected)
      fail("cat", "tensor ", inputs.size(), " has shape ", array.shape,
           ", which differs from the first one's ", first.shape, " outside dim ", axis);
    shown_last &= array.suggests_channels_last();
    reordered |= bool(array.storage->reordered());
    stored_last = stored_last && array.stored_layout().memory_order() == channels_last;
    shape[axis] += array.shape[axis];
    check_shape("cat", shape);
    dtype = promote(dtype, array.dtype);
    inputs.push_back(&array);
  }
  // As in PyTorch, the one order besides the plain one that survives is channels-last.
  auto layout = [&](bool last) {
    return last ? Layout::channels_last(shape, dtype) : Layout::contiguous(shape, dtype);
  };
  Array out = Array::empty(layout(shown_last), layout(shown_last || (reordered && stored_last)));
  launch(kConcat, {&out}, inputs, {axis});
  return out;
}

}  // namespace tinydnn::kernels
