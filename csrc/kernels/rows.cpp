// Kernels that the compiler puts in place of a gather and a product with the gathered rows.
// loops/rows.h says what they compute.
#include "loops/rows.h"

#include "core/kernel.h"

namespace tinydnn::kernels {
namespace {

// The operand `name` is a table if "<name>_indices" is present, and otherwise the rows themselves.
// `wraps` says whether negative indices count from the end.
loops::RowSource source(const Problem& problem, const std::string& name, bool wraps) {
  const std::string indices = name + "_indices";
  return {problem[name], problem.has(indices) ? &problem[indices] : nullptr, wraps};
}

struct Dots {
  bool x_wraps, y_wraps;

  void fields(auto field) {
    field("x_wraps", x_wraps);
    field("y_wraps", y_wraps);
  }
};

Plan plan_dots(const Problem& problem, const Dots& dots) {
  return loops::row_dots(problem["result"], source(problem, "x", dots.x_wraps),
                         source(problem, "y", dots.y_wraps));
}

struct RowMix {
  bool rows_wraps;

  void fields(auto field) { field("rows_wraps", rows_wraps); }
};

Plan plan_row_mix(const Problem& problem, const RowMix& mix) {
  return loops::row_mix(problem["result"], problem["weights"],
                        source(problem, "rows", mix.rows_wraps));
}

struct RowUpdate : RowMix {
  bool puts;

  void fields(auto field) {
    RowMix::fields(field);
    field("puts", puts);
  }
};

Plan plan_update(const Problem& problem, const RowUpdate& update) {
  return loops::row_update(problem["table"], problem["weights"],
                           source(problem, "rows", update.rows_wraps), update.puts);
}

// They check their indices, in the place of the gather that they replace.
const KernelWith<Dots> kDots{{.name = "row_dots",
                              .outputs = {"result"},
                              .inputs = {"x", "x_indices?", "y", "y_indices?"},
                              .has_effects = true},
                             plan_dots};
const KernelWith<RowMix> kRowMix{{.name = "row_mix",
                                  .outputs = {"result"},
                                  .inputs = {"weights", "rows", "rows_indices?"},
                                  .has_effects = true},
                                 plan_row_mix};
const KernelWith<RowUpdate> kUpdate{
    {.name = "row_update",
     .outputs = {"table"},
     .inputs = {"weights", "rows", "rows_indices?", "table_indices"},
     .reads_outputs = true,
     .has_effects = true},
    plan_update};

}  // namespace
}  // namespace tinydnn::kernels
