// Optimizer steps, over a whole list of parameters in one call.
#include "loops/update.h"

#include "kernels/kernels.h"
#include "kernels/staging.h"

namespace tinydnn::kernels {
namespace {

// Every operand is given the strides of the parameter. The last is the gradient; the rest are
// state.
Plan dense_update(const auto& loop, const Problem& problem, int step_count = -1) {
  const Layout& param = problem["param"];
  Layouts wanted = problem.operands;
  const int last = int(wanted.size()) - 1;
  for (int i = 0; i <= last; ++i) {
    if (i == step_count)
      wanted[i].dtype = DType::Float32;
    else if (problem.present[i])
      wanted[i] = param.dense_as(i == 0 || i == last ? param.dtype : compute_type(param.dtype));
  }
  return staged(loop(param.numel(), param.dtype), problem.operands, wanted, {last, true});
}

Plan plan_sparse_sgd(const Problem& problem) {
  const Layout& param = problem["param"];
  Layouts wanted = all_contiguous(problem.operands, param.dtype);
  wanted[problem.index("master")].dtype = DType::Float32;
  wanted[problem.index("indices")].dtype = DType::Int64;
  const int64_t row = product(param.shape, 1, param.rank());
  const loops::Lookup lookup{"SGD", 0, {param.shape[0]}, {row}, problem["indices"].numel(), false};
  return lookup.declare_bounds(
      staged(loops::sparse_sgd(lookup, row, param.dtype), problem.operands, wanted, {2, true}),
      problem.index("indices"));
}

Plan plan_sgd(const Problem& problem) { return dense_update(loops::sgd, problem); }
Plan plan_adam(const Problem& problem) {
  return dense_update(loops::adam, problem, problem.index("steps"));
}

struct Adaptive {
  loops::Method method;

  static constexpr const char* kNames[] = {"Adadelta", "Adagrad", "RMSprop", "SparseAdam"};
  const char* label() const { return kNames[int(method)]; }
  void fields(auto field) { field("method", method, {kNames[0], kNames[1], kNames[2], kNames[3]}); }
};

Plan plan_adaptive(const Problem& problem, const Adaptive& attributes) {
  auto loop = [&](int64_t count, DType dtype) {
    return loops::adaptive(attributes.method, count, dtype, nullptr);
  };
  return dense_update(loop, problem, problem.index("steps"));
}

Plan plan_adaptive_rows(const Problem& problem, const Adaptive& attributes) {
  const Layout& param = problem["param"];
  Layouts wanted = all_contiguous(problem.operands, compute_type(param.dtype));
  for (const char* name : {"param", "rows"}) wanted[problem.index(name)].dtype = param.dtype;
  wanted[problem.index("steps")].dtype = DType::Float32;
  wanted[problem.index("indices")].dtype = DType::Int64;
  const loops::Lookup lookup{attributes.label(),         0,
                             {param.shape[0]},           {product(param.shape, 1, param.rank())},
                             problem["indices"].numel(), false};
  const Plan loop = loops::adaptive(attributes.method, param.numel(), param.dtype, &lookup);
  return lookup.declare_bounds(
      staged(loop, problem.operands, wanted, {problem.index("rows"), true}),
      problem.index("indices"));
}

const KernelWith<Adaptive> kAdaptive{
    {.name = "adaptive",
     .outputs = {"param", "master?", "first", "second?", "third?", "steps"},
     .inputs = {"grad"},
     .reads_outputs = true},
    plan_adaptive};
const KernelWith<Adaptive> kAdaptiveRows{
    {.name = "adaptive_rows",
     .outputs = {"param", "master?", "first", "second?", "third?", "steps"},
     .inputs = {"rows", "indices"},
     .reads_outputs = true,
     .has_effects = true},
    plan_adaptive_rows};
const Kernel kSgd{{.name = "SGD",
                   .outputs = {"param", "master?", "momentum?"},
                   .inputs = {"grad"},
                   .reads_outputs = true},
                  plan_sgd};
const Kernel kAdam{{.name = "Adam",
                    .outputs = {"param", "master?", "mean", "square", "peak?", "steps"},
                    .inputs = {"grad"},
                    .reads_outputs = true},
                   plan_adam};
const Kernel kSparseSgd{{.name = "sparse SGD",
                         .outputs = {"param", "master?"},
                         .inputs = {"rows", "indices"},
                         .reads_outputs = true,
                         .has_effects = true},
                        plan_sparse_sgd};

// State may come from a user's checkpoint, so nothing about it is taken on trust.
void check(const char* op, const Array* param, const Array* master, const Operands& required,
           const Operands& optional) {
  if (!param || !is_float(param->dtype)) fail(op, "parameters must be floating-point tensors");
  auto check_one = [&](const Array* array, bool needed) {
    if (!array && needed) fail(op, "state is missing for a parameter of shape ", param->shape);
    if (array && array->shape != param->shape)
      fail(op, "a gradient or state of shape ", array->shape, " does not fit a parameter of shape ",
           param->shape);
  };
  check_one(master, is_half(param->dtype));
  for (const Array* array : required) check_one(array, true);
  for (const Array* array : optional) check_one(array, false);
}

void check_rows(const char* op, const Array& param, const Array& indices, const Array& rows) {
  Dims expected = param.shape;
  if (!expected.empty()) expected[0] = indices.numel();
  if (expected.empty() || rows.shape != expected)
    fail(op, "sparse rows of shape ", rows.shape, " do not fit a parameter of shape ", param.shape);
}

template <size_t Count>
std::array<const Array*, Count> unpack(const Update& update) {
  std::array<const Array*, Count> arrays;
  for (int i = 0; i < int(Count); ++i) arrays[i] = i < update.size() ? update[i] : nullptr;
  return arrays;
}

Scalars checked_scalars(const char* op, const std::vector<double>& scalars, size_t count) {
  if (scalars.size() != count) fail(op, "expected ", count, " settings, got ", scalars.size());
  return {scalars.data(), scalars.data() + count};
}

}  // namespace

void sgd(const std::vector<Update>& updates, const std::vector<double>& scalars) {
  const Scalars settings = checked_scalars("SGD", scalars, 6);
  for (const Update& update : updates) {
    const auto [param, master, buffer, grad] = unpack<4>(update);
    check("SGD", param, master, {grad}, {buffer});
    launch(kSgd, {param, master, buffer}, {grad}, {}, settings);
  }
}

void sparse_sgd(const Array& param, const Array* master, const Array& indices, const Array& rows,
                double lr) {
  check("SGD", &param, master, {}, {});
  check_rows("SGD", param, indices, rows);
  launch(kSparseSgd, {&param, master}, {&rows, &indices}, {}, {lr});
}

void adam(const std::vector<Update>& updates, const std::vector<double>& scalars) {
  const Scalars settings = checked_scalars("Adam", scalars, 7);
  for (const Update& update : updates) {
    const auto [param, master, mean, square, peak, steps, grad] = unpack<7>(update);
    check("Adam", param, master, {mean, square, grad}, {peak});
    if (!steps || steps->numel() != 1) fail("Adam", "a step count must be one number");
    launch(kAdam, {param, master, mean, square, peak, steps}, {grad}, {}, settings);
  }
}

void adaptive(loops::Method method, const std::vector<Update>& updates,
              const std::vector<double>& scalars) {
  const char* op = Adaptive{method}.label();
  const Scalars settings = checked_scalars(op, scalars, 6);
  const bool needs_two = method == loops::Method::Adadelta || method == loops::Method::SparseAdam;
  for (const Update& update : updates) {
    const auto [param, master, first, second, third, steps, grad, indices] = unpack<8>(update);
    check(op, param, master, {first, needs_two ? second : first, indices ? first : grad},
          {second, third});
    if (!grad || !steps || steps->numel() != 1) fail(op, "a step count must be one number");
    const Operands state{param, master, first, second, third, steps};
    if (indices) check_rows(op, *param, *indices, *grad);
    indices ? launch(kAdaptiveRows, state, {grad, indices}, {method}, settings)
            : launch(kAdaptive, state, {grad}, {method}, settings);
  }
}

}  // namespace tinydnn::kernels
