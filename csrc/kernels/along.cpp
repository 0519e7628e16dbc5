// Gathering and scattering along one dim, and listing a mask.
#include "loops/along.h"

#include "kernels/kernels.h"
#include "kernels/moving.h"
#include "kernels/staging.h"
#include "loops/nonzero.h"

namespace tinydnn::kernels {
namespace {

struct GatherAlong {
  std::string op;
  int axis;

  void fields(auto field) {
    field("op", op);
    field("axis", axis);
  }
};

Plan plan_gather_along(const Problem& problem, const GatherAlong& attributes) {
  const loops::Along along{attributes.op, attributes.axis, problem["table"], problem["result"],
                           packed(problem["indices"], DType::Int64)};
  Plan plan = staged(loops::gather_along(along), problem.operands,
                     {along.values, along.table, along.indices});
  plan.bounds = {{problem.index("indices"), 0, along.table.shape[along.axis]}};
  return plan;
}

struct ScatterAlong : GatherAlong {
  bool accumulate;  // whether values with the same index are added up

  void fields(auto field) {
    GatherAlong::fields(field);
    field("accumulate", accumulate);
  }
};

Plan plan_scatter_along(const Problem& problem, const ScatterAlong& attributes) {
  Layout table = problem["table"], values = problem["values"];
  if (attributes.accumulate)
    table = table_for_sums(table, values.shape[attributes.axis], values.numel());
  const DType dtype =
      attributes.accumulate ? type_of_terms(table.dtype, values.dtype) : table.dtype;
  if (values.dtype != dtype) values = packed(values, dtype);
  const loops::Along along{attributes.op, attributes.axis, table, values,
                           packed(problem["indices"], DType::Int64)};
  Plan plan = staged(loops::scatter_along(along, attributes.accumulate), problem.operands,
                     {table, values, along.indices}, {.read = true});
  plan.bounds = {{problem.index("indices"), 0, table.shape[along.axis]}};
  return plan;
}

Plan plan_nonzero(const Problem& problem) {
  const Layout &out = problem["result"], &mask = problem["mask"];
  return staged(loops::nonzero(out, mask.shape), problem.operands,
                {out, mask.contiguous_as(DType::Bool)});
}

const KernelWith<GatherAlong> kGatherAlong{{.name = "gather_along",
                                            .outputs = {"result"},
                                            .inputs = {"table", "indices"},
                                            .has_effects = true},
                                           plan_gather_along};
const KernelWith<ScatterAlong> kScatterAlong{{.name = "scatter_along",
                                              .outputs = {"table"},
                                              .inputs = {"values", "indices"},
                                              .reads_outputs = true,
                                              .has_effects = true},
                                             plan_scatter_along};
const Kernel kNonzero{{.name = "nonzero", .outputs = {"result"}, .inputs = {"mask"}}, plan_nonzero};

// This is a read rather than a kernel call, so that `capture` accepts a mask that is a constant.
int64_t count_now(const Array& mask) {
  expose(mask, false);
  if (mask.numel() == 0) return 0;
  const Array stored = *mask.as_stored();
  if (stored.is_dense()) return loops::count_nonzero(stored.data(), mask.numel());
  const Buffer dense(mask.numel());
  std::byte* pair[] = {dense.data(), stored.data()};
  plan_copy(mask.contiguous_as(DType::Bool), stored).run(pair, nullptr);
  return loops::count_nonzero(dense.data(), mask.numel());
}

int checked_axis(const char* op, const Array& table, int64_t dim, const Array& indices) {
  const int axis = wrap_dim(op, dim, table.rank());
  bool fits = table.rank() > 0 && indices.rank() == table.rank();
  for (int i = 0; fits && i < table.rank(); ++i)
    fits = i == axis || indices.shape[i] <= table.shape[i];
  if (!fits) fail(op, "an index of shape ", indices.shape, " does not fit shape ", table.shape);
  if (indices.dtype != DType::Int64 && indices.dtype != DType::Int32)
    fail(op, "expected int64 or int32 indices, got ", indices.dtype);
  return axis;
}

}  // namespace

Array gather_along(std::string op, const Array& table, int64_t dim, const Array& indices) {
  const int axis = checked_axis(op.c_str(), table, dim, indices);
  Array out = Array::empty(indices.shape, table.dtype);
  launch(kGatherAlong, {&out}, {&table, &indices}, {std::move(op), axis});
  return out;
}

void scatter_along(std::string op, const Array& table, int64_t dim, const Array& indices,
                   const Array& values, bool accumulate) {
  const int axis = checked_axis(op.c_str(), table, dim, indices);
  if (!broadcasts_to(values.shape, indices.shape))
    fail(op.c_str(), "values of shape ", values.shape, " do not fit an index of shape ",
         indices.shape);
  check_writable(op.c_str(), table);
  if (indices.numel() == 0) return;
  if (table.numel() == 0) fail(op.c_str(), "every index is out of range for shape ", table.shape);
  auto apart = [&](const Array& x) { return table.overlaps(x) ? clone(x, x.dtype) : x; };
  const Array source = apart(values), places = apart(indices);
  const Array broadcast = source.viewed(source.broadcast_to(indices.shape));
  launch(kScatterAlong, {&table}, {&broadcast, &places}, {{std::move(op), axis}, accumulate});
}

Array nonzero(const Array& mask, bool by_dim) {
  if (mask.dtype != DType::Bool) return nonzero(clone(mask, DType::Bool), by_dim);
  const int64_t count = count_now(mask);
  const Array out =
      Array::empty(by_dim ? Dims{mask.rank(), count} : Dims{count, mask.rank()}, DType::Int64);
  const Array rows = by_dim ? out.viewed(out.permuted({1, 0})) : out;
  launch(kNonzero, {&rows}, {&mask});
  return out;
}

}  // namespace tinydnn::kernels
