// Moving data with oneDNN's reorder and concat primitives.
#include <numeric>

#include "core/threads.h"
#include "core/thresholds.h"
#include "onednn/planners.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {

std::optional<Plan> reorder(const Layout& to, const Layout& from) {
  const Layouts simple = simplified({to, from});
  if (simple[0].rank() == 1 || simple[0].rank() > DNNL_MAX_NDIMS || from.is_expanded())
    return std::nullopt;
  return primitive(threads_for(to.numel() / 2), {{DNNL_ARG_TO, 0}, {DNNL_ARG_FROM, 1}}, [&] {
    return dnnl::reorder::primitive_desc(engine(), describe(simple[1]), engine(),
                                         describe(simple[0]), attributes());
  });
}

std::optional<Plan> concat(int64_t rows, const Dims& widths, DType dtype) {
  constexpr int kMostInputs = 512;  // oneDNN 3.13's limit
  const int64_t total = std::accumulate(widths.begin(), widths.end(), int64_t(0));
  if (widths.size() > kMostInputs || !thresholds::concat(rows, total, widths.size()))
    return std::nullopt;
  std::vector<Argument> arguments{{DNNL_ARG_DST, 0}};
  std::vector<dnnl::memory::desc> inputs;
  for (int i = 0; i < widths.size(); ++i) {
    if (widths[i] == 0) continue;
    arguments.push_back({DNNL_ARG_MULTIPLE_SRC + int(inputs.size()), 1 + i});
    inputs.push_back(describe(Layout::contiguous({rows, widths[i]}, dtype)));
  }
  return primitive(threads_for(rows * total / 2), arguments, [&] {
    return dnnl::concat::primitive_desc(
        engine(), describe(Layout::contiguous({rows, total}, dtype)), 1, inputs, attributes());
  });
}

}  // namespace tinydnn::onednn
