// Elementwise ops: promotion, broadcasting, and the choice between oneDNN and a loop.
#include "kernels/kernels.h"
#include "kernels/staging.h"
#include "loops/map.h"

namespace tinydnn::kernels {
namespace {

std::optional<Plan> activation_on_onednn(const Formula& formula, const Parameters& parameters,
                                         const Layouts& operands) {
  const Layouts dense(operands.size(), operands[0].dense_as(operands[0].dtype));
  return on_onednn(
      operands[0].dtype, operands, dense, [&](const Layouts& wanted) -> std::optional<Plan> {
        const auto found = onednn::eltwise(formula, parameters, wanted[0].numel(), wanted[0].dtype);
        if (!found) return std::nullopt;
        if (!found->trusted) return found->plan;
        return in_sequence(found->plan,
                           loops::repair(formula, parameters, wanted, *found->trusted));
      });
}

struct Elementwise {
  const Formula* formula;
  Parameters parameters;
  DType compute;
  bool in_place;  // whether the result is one of the inputs

  const char* label() const { return formula->name; }
  bool may_raise() const { return formula->divides && !is_float(compute); }
  void fields(auto field) {
    field("formula", formula);
    field("parameters", parameters);
    field("compute", compute);
    field("in_place", in_place);
  }
};

Plan plan_elementwise(const Problem& problem, const Elementwise& attributes) {
  const Formula& formula = *attributes.formula;
  const Parameters& parameters = attributes.parameters;
  const Layout& out = problem["result"];
  Layouts operands;
  bool one_dtype = true;
  for (const Layout& operand : problem.operands) {
    operands.push_back(operand.broadcast_to(out.shape));
    one_dtype &= operand.dtype == out.dtype;
  }
  // A repair reads the input, which a primitive running in place would have overwritten.
  if (one_dtype && !attributes.in_place)
    if (auto plan = activation_on_onednn(formula, parameters, operands)) return *plan;
  if (one_dtype && formula.binary) {
    auto binary = [&](const Layouts& wanted) { return onednn::binary(formula, wanted); };
    if (auto plan = on_onednn(operands[0].dtype, operands, operands, binary)) return *plan;
  }
  return loops::map(formula, parameters, operands, attributes.compute);
}

const KernelWith<Elementwise> kElementwise{
    {.name = "elementwise", .outputs = {"result"}, .inputs = {"inputs..."}, .broadcasts = true},
    plan_elementwise};

DType checked_type(const Formula& formula, DType common) {
  if (formula.typing == Typing::Float && !is_float(common)) return default_float;
  if ((formula.typing == Typing::FloatOnly && !is_float(common)) ||
      (formula.typing == Typing::IntOnly && is_float(common)) ||
      (formula.typing == Typing::Numeric && common == DType::Bool))
    fail<NotImplementedError>(formula.name, "not defined for ", common, " tensors");
  return common;
}

// A result takes the memory order of its first full-sized input, so permuted inputs need no copy.
Array empty_result(const Dims& shape, DType dtype, const Operands& inputs) {
  for (const Array* input : inputs) {
    if (input->shape != shape || input->is_expanded()) continue;
    if (input->is_contiguous() && !input->storage->origin) break;
    return Array::empty_like(*input, dtype);
  }
  return Array::empty(shape, dtype);
}

void check_destination(const char* op, const Array& out, const Dims& shape, DType dtype) {
  if (!broadcasts_to(shape, out.shape))
    fail(op, "a result of shape ", shape, " does not fit in place into shape ", out.shape);
  check_writable(op, out);
  if (category(dtype) > category(out.dtype))
    fail(op, "a ", dtype, " result cannot be stored in place in a ", out.dtype, " tensor");
}

}  // namespace

DType result_type(std::span<const Operand> operands) {
  // PyTorch's rule. Tensors with dims come first, then 0-d ones, then numbers; a later group has
  // a say only if it is of a higher category.
  std::optional<DType> groups[3];
  for (const Operand& operand : operands) {
    const DType numbers[] = {DType::Bool, DType::Int64, default_float};
    const DType dtype = operand.array ? operand.array->dtype : numbers[operand.number.index()];
    auto& group = groups[!operand.array ? 2 : operand.array->rank() == 0];
    group = promote(group.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const auto& group : groups)
    if (group && (!result || category(*group) > category(*result))) result = group;
  return result.value_or(DType::Bool);
}

Array elementwise(const Formula& formula, std::span<const Operand> operands,
                  const Parameters& parameters, const Array* out) {
  const bool predicate = formula.typing == Typing::Predicate;
  const DType common =
      checked_type(formula, result_type(operands.subspan(formula.typing == Typing::Select)));
  const DType compute = compute_type(common), dtype = predicate ? DType::Bool : common;

  std::optional<Array> made[kMostInputs];
  Operands inputs;
  Dims shape;
  bool in_place = false;
  for (int i = 0; i < formula.inputs; ++i) {
    const Array* input = operands[i].array;
    if (!input) input = &made[i].emplace(Array::scalar(operands[i].number, compute));
    // Arithmetic takes a number at full precision, but 0.1 must equal a bf16 tensor of 0.1.
    if (predicate && is_half(common)) input = &made[i].emplace(convert(*input, common));
    if (out && out->overlaps(*input)) {
      if (out->same_elements(*input))
        in_place = true;
      else
        input = &made[i].emplace(clone(*input, input->dtype));
    }
    shape = i ? broadcast_shapes(formula.name, shape, input->shape) : input->shape;
    inputs.push_back(input);
  }

  if (out) check_destination(formula.name, *out, shape, dtype);
  Array result = out ? *out : empty_result(shape, dtype, inputs);
  launch(kElementwise, {&result}, inputs, {&formula, parameters, compute, in_place});
  return result;
}

}  // namespace tinydnn::kernels
