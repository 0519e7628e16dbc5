// Temporaries around a plan.
#include "kernels/staging.h"

#include "core/thresholds.h"
#include "core/timeline.h"
#include "loops/map.h"

namespace tinydnn::kernels {
namespace {

void reorder(const Plan& copy, Data pair) {
  const Span span(Activity::Reorder, "reorder", copy.name);
  copy.run(pair, nullptr);
}

}  // namespace

Plan plan_copy(const Layout& to, const Layout& from) {
  if (to.numel() == 0) return {"nothing", [](Data, const double*) {}};
  // Conversions stay with our loop: oneDNN's is scalar code on AVX2.
  if (to.dtype == from.dtype && onednn::takes(to.dtype) &&
      onednn::working_type(to.dtype) == to.dtype &&
      thresholds::reorder(to.numel(), loops::copies_vectors(to, from)))
    if (auto reorder = onednn::reorder(to, from)) return *reorder;
  return loops::copy(to, from);
}

Plan staged(Plan plan, const Layouts& actual, const Layouts& wanted, Outputs outputs) {
  struct Stage {
    int operand;
    int64_t bytes;
    Plan in, out;
  };
  std::vector<Stage> stages;
  const int count = int(actual.size());
  for (int i = 0; i < count; ++i) {
    if (wanted[i].numel() == 0) continue;
    if (actual[i].dtype == wanted[i].dtype && actual[i].same_strides(wanted[i])) continue;
    Stage stage{i, wanted[i].extent() * size_of(wanted[i].dtype), {}, {}};
    // An operand that is wanted broadcast is copied once, not once for each repeat.
    Layout from = actual[i], to = wanted[i];
    for (int axis = 0; axis < to.rank(); ++axis)
      if (to.strides[axis] == 0) from.shape[axis] = to.shape[axis] = 1;
    if (i >= outputs.count || outputs.read) stage.in = plan_copy(to, from);
    if (i < outputs.count) stage.out = plan_copy(from, to);
    stages.push_back(std::move(stage));
  }
  if (stages.empty()) return plan;

  return plan.with_run([stages, count, run = plan.run](Data data, Context context) {
    SmallVector<std::byte*, 8> operands(data, data + count);
    std::vector<Buffer> temporaries;
    for (const Stage& stage : stages) {
      if (!data[stage.operand]) continue;
      operands[stage.operand] = temporaries.emplace_back(stage.bytes).data();
      std::byte* pair[] = {operands[stage.operand], data[stage.operand]};
      if (stage.in.run) reorder(stage.in, pair);
    }
    run(operands.begin(), context);
    for (const Stage& stage : stages) {
      std::byte* pair[] = {data[stage.operand], operands[stage.operand]};
      if (stage.out.run && pair[0]) reorder(stage.out, pair);
    }
  });
}

Plan in_sequence(Plan first, Plan second) {
  Plan both = first.with_run([=](Data data, Context context) {
    first.run(data, context);
    second.run(data, context);
  });
  both.name += " + " + second.name;
  return both;
}

Plan on_operands(Plan plan, std::vector<int> positions) {
  return plan.with_run([positions, run = plan.run](Data data, const double* scalars) {
    SmallVector<std::byte*, 8> picked;
    for (int i : positions) picked.push_back(i == kAbsent ? nullptr : data[i]);
    run(picked.begin(), scalars);
  });
}

Layouts all_contiguous(const Layouts& operands, DType dtype) {
  Layouts result;
  for (const Layout& operand : operands) result.push_back(operand.contiguous_as(dtype));
  return result;
}

Layout packed(const Layout& layout, DType dtype) {
  Layout distinct = layout;
  for (int axis = 0; axis < layout.rank(); ++axis)
    if (layout.strides[axis] == 0) distinct.shape[axis] = std::min<int64_t>(layout.shape[axis], 1);
  return distinct.dense_as(dtype).broadcast_to(layout.shape);
}

// Sums that may be long get a wider type: adding 1 to a bf16 256 changes nothing, and f32 drifts
// too. Converting the table costs little if it is no larger than what is added to it.
Layout table_for_sums(const Layout& table, int64_t terms, int64_t added) {
  constexpr int64_t kLongSum = 1 << 14;
  if (is_float(table.dtype) && terms > kLongSum && table.numel() <= added)
    return table.dense_as(DType::Float64);
  return is_half(table.dtype) ? table.dense_as(DType::Float32) : table;
}

}  // namespace tinydnn::kernels
