// Arithmetic on oneDNN's binary primitive.
#include "core/threads.h"
#include "core/thresholds.h"
#include "onednn/planners.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {
namespace {

// oneDNN writes a broadcast axis as size 1, not as stride 0. Nothing if there are gaps.
std::optional<Layout> unexpanded(Layout layout) {
  for (int axis = 0; axis < layout.rank(); ++axis)
    if (layout.strides[axis] == 0) layout.shape[axis] = 1;
  if (!layout.is_contiguous()) return std::nullopt;
  return layout.contiguous_as(layout.dtype);
}

// `operands` are simplified. Only the second source may be broadcast.
std::optional<Plan> plan(dnnl::algorithm algorithm, const Layouts& operands,
                         const std::vector<Argument>& arguments, dnnl::primitive_attr attr) {
  const Layout& out = operands[0];
  const auto second = unexpanded(operands[2]);
  if (!out.is_contiguous() || !operands[1].is_contiguous() || !second || out.rank() > 3 ||
      !thresholds::binary(out.numel(), out.shape.back()))
    return std::nullopt;
  return primitive(threads_for(out.numel()), arguments, [&] {
    return dnnl::binary::primitive_desc(engine(), algorithm, describe(out), describe(*second),
                                        describe(out), attr);
  });
}

}  // namespace

std::optional<Plan> binary(const Formula& formula, const Layouts& operands) {
  using enum dnnl::algorithm;
  const auto algorithm = dnnl::algorithm(formula.binary);
  Layouts simple = simplified(operands);
  const bool swap = simple[1].is_expanded() && (algorithm == binary_add || algorithm == binary_mul);
  if (swap) std::swap(simple[1], simple[2]);
  return plan(algorithm, simple,
              {{DNNL_ARG_DST, 0}, {DNNL_ARG_SRC_0, swap ? 2 : 1}, {DNNL_ARG_SRC_1, swap ? 1 : 2}},
              attributes());
}

std::optional<Plan> add_scaled(const Layout& out, const Layout& in) {
  auto attr = attributes();
  attr.set_scales_mask(DNNL_ARG_SRC_1, 0);
  const Argument scale{DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC_1, 2,
                       describe(Layout::contiguous({1}, DType::Float32))};
  const auto add = plan(dnnl::algorithm::binary_add, simplified({out, out, in}),
                        {{DNNL_ARG_DST, 0}, {DNNL_ARG_SRC_0, 0}, {DNNL_ARG_SRC_1, 1}, scale}, attr);
  if (!add) return std::nullopt;
  return add->with_run([run = add->run](Data data, const double* scalars) {
    float factor = float(scalars[0]);
    std::byte* operands[] = {data[0], data[1], reinterpret_cast<std::byte*>(&factor)};
    run(operands, nullptr);
  });
}

}  // namespace tinydnn::onednn
