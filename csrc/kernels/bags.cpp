// embedding_bag and its gradients.
#include "loops/bags.h"

#include "kernels/moving.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

constexpr const char* kOp = "embedding_bag";

// `loop(bags, source)`, on operands as it wants them.
template <class Loop>
Plan plan_bags(const Problem& problem, int64_t count, int64_t rows, int64_t padding,
               const Loop& loop) {
  const Layout& given = problem["source"];
  const Layout source = given.strides[1] == 1 ? given : given.contiguous_as(given.dtype);
  Layouts wanted = all_contiguous(problem.operands, compute_type(source.dtype));
  for (size_t i = 0; i < wanted.size(); ++i)
    if (!is_float(problem.operands[i].dtype)) wanted[i].dtype = DType::Int64;
  wanted[problem.index("source")] = source;
  const loops::Bags bags{
      count,  problem["offsets"].numel(), problem["indices"].numel(), rows, source.shape[1],
      padding};
  return staged(loop(bags, source), problem.operands, wanted,
                {int(problem.signature->outputs.size())});
}

struct Padded {
  int64_t padding;

  void fields(auto field) { field("padding", padding); }
};

struct Sums : Padded {
  bool mean, transposed;

  void fields(auto field) {
    Padded::fields(field);
    field("mean", mean);
    field("transposed", transposed);
  }
};

Plan plan_sums(const Problem& problem, const Sums& sums) {
  int64_t count = problem["result"].shape[0], rows = problem["source"].shape[0];
  if (sums.transposed) std::swap(count, rows);
  return plan_bags(problem, count, rows, sums.padding, [&](auto& bags, auto& source) {
    return loops::bag_sums(bags, source, sums.mean, sums.transposed);
  });
}

Plan plan_maxima(const Problem& problem, const Padded& attributes) {
  return plan_bags(problem, problem["result"].shape[0], problem["source"].shape[0],
                   attributes.padding, loops::bag_maxima);
}

Plan plan_bag_dots(const Problem& problem, const Padded& attributes) {
  return plan_bags(problem, problem["others"].shape[0], problem["source"].shape[0],
                   attributes.padding, loops::bag_dots);
}

const KernelWith<Sums> kSums{{.name = "bag_sums",
                              .outputs = {"result"},
                              .inputs = {"source", "indices", "offsets", "weights?"},
                              .has_effects = true},
                             plan_sums};
const KernelWith<Padded> kMaxima{{.name = "bag_maxima",
                                  .outputs = {"result", "chosen"},
                                  .inputs = {"source", "indices", "offsets"},
                                  .has_effects = true},
                                 plan_maxima};
// It need not run for its checks, which the forward kernel has made.
const KernelWith<Padded> kBagDots{{.name = "bag_dots",
                                   .outputs = {"result"},
                                   .inputs = {"source", "indices", "offsets", "others"}},
                                  plan_bag_dots};

void check_bags(const Array& source, const Array& indices, const Array& offsets, int64_t count) {
  if (source.rank() != 2 || !is_float(source.dtype))
    fail(kOp, "weight must be a matrix of floats, got ", source.dtype, " of shape ", source.shape);
  for (const Array* x : {&indices, &offsets})
    if (x->rank() != 1 || (x->dtype != DType::Int64 && x->dtype != DType::Int32))
      fail(kOp, "expected int64 or int32 vectors as indices and offsets, got ", x->dtype,
           " of shape ", x->shape);
  if (count < 0) fail(kOp, "include_last_offset needs at least one offset");
  if (count != offsets.numel() && count != offsets.numel() - 1)
    fail(kOp, offsets.numel(), " offsets do not make ", count, " bags");
}

}  // namespace

Array bag_sums(const Array& source, const Array& indices, const Array& offsets,
               const Array* weights, int64_t count, int64_t rows, int64_t padding, bool mean,
               bool transposed) {
  check_bags(source, indices, offsets, count);
  if (source.shape[0] != (transposed ? count : rows))
    fail(kOp, "shape ", source.shape, " does not fit ", count, " bags over ", rows, " rows");
  if (weights && (weights->shape != indices.shape || !is_float(weights->dtype)))
    fail(kOp, "per_sample_weights must be a float for each index");
  Array out = Array::empty({transposed ? rows : count, source.shape[1]}, source.dtype);
  launch(kSums, {&out}, {&source, &indices, &offsets, weights}, {{padding}, mean, transposed});
  return out;
}

std::pair<Array, Array> bag_maxima(const Array& table, const Array& indices, const Array& offsets,
                                   int64_t count, int64_t padding) {
  check_bags(table, indices, offsets, count);
  Array out = Array::empty({count, table.shape[1]}, table.dtype);
  Array chosen = Array::empty(out.shape, DType::Int64);
  launch(kMaxima, {&out, &chosen}, {&table, &indices, &offsets}, {padding});
  return {out, chosen};
}

Array bag_dots(const Array& table, const Array& indices, const Array& offsets, const Array& others,
               int64_t padding) {
  check_bags(table, indices, offsets, others.rank() ? others.shape[0] : 0);
  if (others.rank() != 2 || others.shape[1] != table.shape[1] || !is_float(others.dtype))
    fail(kOp, "a gradient of shape ", others.shape, " does not fit shape ", table.shape);
  Array out = Array::empty(indices.shape, table.dtype);
  launch(kBagDots, {&out}, {&table, &indices, &offsets, &others}, {padding});
  return out;
}

}  // namespace tinydnn::kernels
