// Indexing by integer arrays.
#include "loops/index.h"

#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

// Operands: the table and the rows, in either order, then the indices, broadcast already.
Layouts with_packed_indices(const Layouts& operands, const Layout& first, const Layout& second) {
  Layouts wanted{first, second};
  for (const Layout& index : std::span(operands).subspan(2))
    wanted.push_back(packed(index, DType::Int64));
  return wanted;
}

loops::Lookup lookup_in(const char* op, const Layout& table, const Problem& problem, int first,
                        bool wrap) {
  const auto indices = problem.all("indices");
  const int last = first + int(indices.size());
  Layouts layouts;
  for (const Layout& index : indices) layouts.push_back(packed(index, DType::Int64));
  return {op,
          first,
          {table.shape.begin() + first, table.shape.begin() + last},
          {table.strides.begin() + first, table.strides.begin() + last},
          indices[0].numel(),
          wrap,
          layouts};
}

struct Gather {
  bool embedding;  // an embedding takes no negative indices
  int first_axis;  // of those that are indexed

  void fields(auto field) {
    field("embedding", embedding);
    field("first_axis", first_axis);
  }
};

Plan plan_gather(const Problem& problem, const Gather& attributes) {
  const auto [embedding, first_axis] = attributes;
  const Layout& table = problem["table"];
  const auto lookup =
      lookup_in(embedding ? "embedding" : "index", table, problem, first_axis, !embedding);
  return lookup.declare_bounds(
      staged(loops::gather(lookup, table), problem.operands,
             with_packed_indices(problem.operands, problem["result"], table)),
      problem.index("indices"));
}

struct Scatter {
  bool accumulate;  // whether values with the same index are added up
  int first_axis;

  void fields(auto field) {
    field("accumulate", accumulate);
    field("first_axis", first_axis);
  }
};

Plan plan_scatter(const Problem& problem, const Scatter& attributes) {
  const auto [accumulate, first_axis] = attributes;
  const Layouts& operands = problem.operands;
  const Layout& values = problem["values"];
  Layout table = problem["table"];
  if (accumulate) table = table_for_sums(table, problem["indices"].numel(), values.numel());
  // Values that are the same for every index are stored once.
  Layout rows = values;
  const int picked = first_axis + problem["indices"].rank();
  bool repeated = true;
  for (int axis = 0; axis < picked; ++axis)
    repeated &= values.strides[axis] == 0 || values.shape[axis] == 1;
  if (repeated) std::fill_n(rows.shape.begin(), picked, 1);
  rows = rows.contiguous_as(accumulate ? type_of_terms(table.dtype, values.dtype) : table.dtype)
             .broadcast_to(values.shape);
  const auto lookup = lookup_in("index_put", table, problem, first_axis, true);
  return lookup.declare_bounds(staged(loops::scatter(lookup, table, rows, accumulate), operands,
                                      with_packed_indices(operands, table, rows), {.read = true}),
                               problem.index("indices"));
}

const KernelWith<Gather> kGather{{.name = "gather",
                                  .outputs = {"result"},
                                  .inputs = {"table", "indices..."},
                                  .has_effects = true},
                                 plan_gather};
const KernelWith<Scatter> kScatter{{.name = "index_put",
                                    .outputs = {"table"},
                                    .inputs = {"values", "indices..."},
                                    .reads_outputs = true,
                                    .has_effects = true},
                                   plan_scatter};

// The indices broadcast together, and the shape of what they pick.
struct Selection {
  Arrays indices;
  Dims shape;
  int first = 0;

  Selection(const char* op, const Array& table, const MaybeArrays& given) {
    while (first < std::ssize(given) && !given[first]) ++first;
    if (first == std::ssize(given) || std::ssize(given) > table.rank())
      fail<IndexError>(op, given.size(), " indices do not fit shape ", table.shape);
    Dims picked;
    for (const auto& index : std::span(given).subspan(first)) {
      indices.push_back(index.value());
      if (index->dtype != DType::Int64 && index->dtype != DType::Int32)
        fail(op, "expected int64 or int32 indices, got ", index->dtype);
      try {
        picked = broadcast_shapes(op, picked, index->shape);
      } catch (const RuntimeError& error) {
        throw IndexError(error.what());
      }
    }
    for (Array& index : indices) index = index.viewed(index.broadcast_to(picked));
    shape.append(std::span(table.shape.begin(), first));
    shape.append(picked);
    shape.append(std::span(table.shape.begin() + given.size(), table.shape.end()));
    check_shape(op, shape);
  }

  Operands after(const Array& other) const {
    Operands operands{&other};
    for (const Array& index : indices) operands.push_back(&index);
    return operands;
  }
};

}  // namespace

Array gather(const Array& table, const MaybeArrays& indices, bool embedding) {
  const Selection selection(embedding ? "embedding" : "index", table, indices);
  Array out = Array::empty(selection.shape, table.dtype);
  launch(kGather, {&out}, selection.after(table), {embedding, selection.first});
  return out;
}

void scatter(const Array& table, const MaybeArrays& indices, const Array& values, bool accumulate) {
  const Selection selection("index_put", table, indices);
  if (!broadcasts_to(values.shape, selection.shape))
    fail("index_put", "values of shape ", values.shape, " do not broadcast to the indexed shape ",
         selection.shape);
  if (table.numel() == 0 && product(selection.shape, 0, selection.shape.size()) > 0)
    fail<IndexError>("index_put", "every index is out of range for shape ", table.shape);
  if (category(values.dtype) > category(table.dtype))
    fail("index_put", values.dtype, " values cannot be stored in a ", table.dtype, " tensor");
  check_writable("index_put", table);
  if (product(selection.shape, 0, selection.shape.size()) == 0) return;
  if (table.overlaps(values))
    return scatter(table, indices, clone(values, values.dtype), accumulate);
  // The loop reads the indices as it writes, and it has checked only their old values.
  for (size_t i = 0; i < indices.size(); ++i) {
    if (!indices[i] || !table.overlaps(*indices[i])) continue;
    MaybeArrays apart = indices;
    apart[i] = clone(*indices[i], indices[i]->dtype);
    return scatter(table, apart, values, accumulate);
  }
  const Array rows = values.viewed(values.broadcast_to(selection.shape));
  launch(kScatter, {&table}, selection.after(rows), {accumulate, selection.first});
}

}  // namespace tinydnn::kernels
