// Sums on oneDNN's reduction primitive.
#include "core/threads.h"
#include "core/thresholds.h"
#include "onednn/planners.h"
#include "onednn/primitive.h"

namespace tinydnn::onednn {

std::optional<Plan> sum_rows(int64_t rows, int64_t length, DType dtype, bool mean) {
  if (!thresholds::sum_rows(rows, length)) return std::nullopt;
  return primitive(threads_for(rows * length / 2), {{DNNL_ARG_DST, 0}, {DNNL_ARG_SRC, 1}}, [&] {
    return dnnl::reduction::primitive_desc(
        engine(), mean ? dnnl::algorithm::reduction_mean : dnnl::algorithm::reduction_sum,
        describe(Layout::contiguous({rows, length}, dtype)),
        describe(Layout::contiguous({rows, 1}, DType::Float32)), 0, 0, attributes());
  });
}

}  // namespace tinydnn::onednn
