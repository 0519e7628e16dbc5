// What oneDNN can do for us. Each planner returns nothing where it would be wrong or slow.
// Operands come outputs first, and have a dtype that `working_type` leaves as it is.
#pragma once

#include "core/cpu.h"
#include "core/formula.h"
#include "core/plan.h"

namespace tinydnn::onednn {

// Nothing in a build without oneDNN.
std::optional<std::string> version();
// Whether the planners here, and the plans of our own that stand in for them, are tried on `dtype`.
inline bool takes(DType dtype) {
  return layer_kernels_enabled() && (dtype == DType::Float32 || is_half(dtype));
}
// What its primitives compute `dtype` in. For float16 that is float32, and for bfloat16 too on a
// CPU without bf16 instructions, where they lack bf16 or emulate it.
inline DType working_type(DType dtype) {
  return dtype == DType::BFloat16 && native_bf16() ? dtype
         : is_half(dtype)                          ? DType::Float32
                                                   : dtype;
}

// What `plan()` returns, or nothing if oneDNN raises an error about the problem.
std::optional<Plan> unless_refused(const std::function<std::optional<Plan>()>& plan);

// An activation or its gradient, and the inputs that it gets right.
struct Eltwise {
  Plan plan;
  std::optional<Trusted> trusted;  // absent if it needs no repair
};
std::optional<Eltwise> eltwise(const Formula& formula, const Parameters& parameters, int64_t count,
                               DType dtype);

// What follows a convolution or a matmul while its result is still in registers.
struct Epilogue {
  enum class Residual { None, BeforeActivation, AfterActivation };
  const Formula* activation = nullptr;
  Parameters parameters{};
  Residual add_residual = Residual::None;  // it is operand 4, and has the result's strides

  void fields(auto field) {
    field("activation", activation);
    field("parameters", parameters);
    field("add_residual", add_residual, {"none", "before_activation", "after_activation"});
  }
};
// The algorithm with which oneDNN can apply an epilogue's activation, if it needs no repair.
std::optional<EltwiseAlgorithm> post_op(const Epilogue& epilogue);

// The operands have one shape; an input may be broadcast.
std::optional<Plan> binary(const Formula& formula, const Layouts& operands);

// With the operands of `loops::gemm`. `a` and `b` must pass `suits_matmul`, and their batch dims
// are the result's or 1.
// With `pack`, `b` is reordered into whatever layout is fastest, which pays if that copy is kept.
std::optional<Plan> matmul(const Layout& out, const Layout& a, const Layout& b, bool bias,
                           const Epilogue& epilogue = {}, bool pack = false);
bool suits_matmul(const Layout& operand);
// A faster layout for a matrix whose `inner` axis is summed over, if copying to it pays when each
// element is used `uses` times.
Layout unaliased(Layout matrix, int inner, int64_t uses);

// A copy between layouts of one shape and dtype.
std::optional<Plan> reorder(const Layout& to, const Layout& from);
// Joins contiguous [rows, width] inputs side by side.
std::optional<Plan> concat(int64_t rows, const Dims& widths, DType dtype);

}  // namespace tinydnn::onednn
