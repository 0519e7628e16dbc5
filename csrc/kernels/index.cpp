// Indexing by integer arrays.
#include "loops/index.h"

#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

// Operands: the table and the rows, in either order, then the indices, broadcast already.
Layouts with_plain_indices(const Layouts& operands, const Layout& first, const Layout& second) {
  Layouts wanted = all_contiguous(operands, DType::Int64);
  wanted[0] = first;
  wanted[1] = second;
  return wanted;
}

loops::Lookup lookup_in(const char* op, const Layout& table, const Layouts& operands, bool wrap) {
  const size_t indexed = operands.size() - 2;
  return {op,
          {table.shape.begin(), table.shape.begin() + indexed},
          {table.strides.begin(), table.strides.begin() + indexed},
          operands[2].numel(),
          wrap};
}

// Attribute: whether it is an embedding, which takes no negative indices.
Plan plan_gather(const Problem& problem) {
  const Layouts& operands = problem.operands;
  const bool embedding = problem.attributes[0];
  const auto lookup =
      lookup_in(embedding ? "embedding" : "index", operands[1], operands, !embedding);
  return staged(loops::gather(lookup, operands[1]), operands,
                with_plain_indices(operands, operands[0], operands[1]));
}

// Attribute: whether repeated indices accumulate.
Plan plan_scatter(const Problem& problem) {
  const Layouts& operands = problem.operands;
  const bool accumulate = problem.attributes[0];
  // Sums that may be long get a wider type: adding 1 to a bf16 256 changes nothing, and f32 drifts
  // too. Converting the table costs little if it is no larger than what is added to it.
  constexpr int64_t kLongSum = 1 << 14;
  Layout table = operands[0];
  if (accumulate && is_float(table.dtype) && operands[2].numel() > kLongSum &&
      table.numel() <= operands[1].numel())
    table = table.dense_as(DType::Float64);
  else if (accumulate && table.dtype == DType::BFloat16)
    table = table.dense_as(DType::Float32);
  return staged(
      loops::scatter(lookup_in("index_put", table, operands, true), table, accumulate), operands,
      with_plain_indices(operands, table, operands[1].contiguous_as(table.dtype)), {.read = true});
}

constexpr Kernel kGather{"gather", plan_gather};
constexpr Kernel kScatter{"index_put", plan_scatter};

// The indices broadcast together, and the shape of what they pick.
struct Selection {
  Arrays indices;
  Dims shape;

  Selection(const char* op, const Array& table, const Arrays& given) {
    if (given.empty() || int(given.size()) > table.rank())
      fail<IndexError>(op, given.size(), " indices do not fit shape ", table.shape);
    for (const Array& index : given) {
      if (index.dtype != DType::Int64 && index.dtype != DType::Int32)
        fail(op, "expected int64 or int32 indices, got ", index.dtype);
      try {
        shape = broadcast_shapes(op, shape, index.shape);
      } catch (const RuntimeError& error) {
        throw IndexError(error.what());
      }
    }
    for (const Array& index : given) indices.push_back(index.viewed(index.broadcast_to(shape)));
    shape.append(std::span(table.shape.begin() + given.size(), table.shape.end()));
    check_shape(op, shape);
  }

  Operands after(const Array& first) const {
    Operands operands{&first};
    for (const Array& index : indices) operands.push_back(&index);
    return operands;
  }
};

}  // namespace

Array gather(const Array& table, const Arrays& indices, bool embedding) {
  const Selection selection(embedding ? "embedding" : "index", table, indices);
  Array out = Array::empty(selection.shape, table.dtype);
  launch(kGather, {&out}, selection.after(table), {embedding});
  return out;
}

void scatter(const Array& table, const Arrays& indices, const Array& values, bool accumulate) {
  const Selection selection("index_put", table, indices);
  if (!broadcasts_to(values.shape, selection.shape))
    fail("index_put", "values of shape ", values.shape, " do not broadcast to the indexed shape ",
         selection.shape);
  if (table.numel() == 0 && product(selection.shape, 0, selection.shape.size()) > 0)
    fail<IndexError>("index_put", "every index is out of range for shape ", table.shape);
  if (category(values.dtype) > category(table.dtype))
    fail("index_put", values.dtype, " values cannot be stored in a ", table.dtype, " tensor");
  if (table.overlaps(values))
    return scatter(table, indices, copy_as(values, values.dense_as(values.dtype)), accumulate);
  const Array rows = values.viewed(values.broadcast_to(selection.shape));
  launch(kScatter, {&table}, selection.after(rows), {accumulate});
}

}  // namespace tinydnn::kernels
