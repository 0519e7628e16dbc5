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

}  // namespace

std::optional<Plan> binary(const Formula& formula, const Layouts& operands) {
  using enum dnnl::algorithm;
  constexpr dnnl::algorithm by_kind[] = {binary_add, binary_sub, binary_mul, binary_div};
  const auto algorithm = by_kind[int(*formula.binary)];
  Layouts simple = simplified(operands);
  // Only the second source may be broadcast.
  const bool swap = simple[1].is_expanded() && (algorithm == binary_add || algorithm == binary_mul);
  if (swap) std::swap(simple[1], simple[2]);
  const Layout& out = simple[0];
  if (!thresholds::binary(out.numel(), out.shape.back())) return std::nullopt;
  const auto second = unexpanded(simple[2]);
  if (!out.is_contiguous() || !simple[1].is_contiguous() || !second || out.rank() > 3)
    return std::nullopt;
  const std::vector<Argument> arguments{
      {DNNL_ARG_DST, 0}, {DNNL_ARG_SRC_0, swap ? 2 : 1}, {DNNL_ARG_SRC_1, swap ? 1 : 2}};
  return primitive(threads_for(out.numel()), arguments, [&] {
    return dnnl::binary::primitive_desc(engine(), algorithm, describe(out), describe(*second),
                                        describe(out), attributes());
  });
}

}  // namespace tinydnn::onednn
