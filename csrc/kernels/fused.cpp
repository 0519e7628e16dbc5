// Kernels that only the compiler calls, each standing for several of the others.
#include "kernels/staging.h"
#include "loops/chain.h"
#include "loops/map.h"
#include "loops/rows.h"
#include "onednn/layers.h"

namespace tinydnn::kernels {
namespace {

using loops::Link;
using onednn::Epilogue;
using Residual = Epilogue::Residual;

// Attributes, for each link: its formula's number, two parameters, its result, three inputs.
Plan plan_chain(const Problem& problem) {
  std::vector<Link> links;
  for (const int64_t* a = problem.attributes.begin(); a != problem.attributes.end(); a += 7)
    links.push_back({&loops::formulas()[a[0]],
                     {from_attribute(a[1]), from_attribute(a[2])},
                     int(a[3]),
                     {int(a[4]), int(a[5]), int(a[6])}});
  return loops::chain(links, problem.operands);
}

// A layer with an epilogue. Operands: result, input, weight, bias?, residual?. Attributes: the
// activation's number or -1; its two parameters; when the residual is added; whether the weight
// seldom changes; then the plain layer's own.
struct Layer {
  const Problem& problem;
  Epilogue epilogue;
  Dims attributes;

  explicit Layer(const Problem& problem)
      : problem(problem), attributes(problem.attributes.begin() + 5, problem.attributes.end()) {
    const Dims& a = problem.attributes;
    epilogue = {a[0] < 0 ? "" : loops::formulas()[a[0]].name, from_attribute(a[1]),
                from_attribute(a[2]), Residual(a[3])};
  }

  // The plan of the plain kernel, on the first `count` operands.
  Plan plain(const char* kernel, int count) const {
    return Kernel::named(kernel).plan({{problem.operands.begin(), problem.operands.begin() + count},
                                       {problem.present.begin(), problem.present.begin() + count},
                                       attributes});
  }

  // `first`, then what it left of the epilogue, and the bias too if asked, in one pass in place.
  Plan finished(Plan first, const Epilogue& rest, bool bias = false) const {
    const Layout& out = problem.operands[0];
    Layouts operands{out};
    SmallVector<int, 3> sources{0};
    std::vector<Link> links;
    auto add = [&](int source, const Layout& layout) {
      links.push_back({&loops::formula("add"), {}, 0, {0, sources.size(), 0}});
      operands.push_back(layout);
      sources.push_back(source);
    };
    if (bias)
      add(3, {out.shape, {0, problem.operands[3].strides[0], 0, 0}, problem.operands[3].dtype});
    if (rest.residual == Residual::BeforeActivation) add(4, problem.operands[4]);
    if (!rest.activation.empty())
      links.push_back({&loops::formula(rest.activation), {rest.first, rest.second}, 0, {}});
    if (rest.residual == Residual::AfterActivation) add(4, problem.operands[4]);
    if (links.empty() || !first.run) return first;
    const Plan chain = loops::chain(links, operands);
    return in_sequence(first, {chain.name, [sources, run = chain.run](Data data, const double*) {
                                 std::byte* picked[3];
                                 for (int i = 0; i < sources.size(); ++i)
                                   picked[i] = data[sources[i]];
                                 run(picked, nullptr);
                               }});
  }

  // `make(operands, epilogue)`, with as much of the epilogue as oneDNN gets right.
  template <class Make>
  std::optional<Plan> on_primitive(Layouts wanted, const Make& make) const {
    Epilogue inside = epilogue, rest;
    if (!epilogue.activation.empty() &&
        !onednn::is_post_op(epilogue.activation, epilogue.first, epilogue.second)) {
      std::swap(inside, rest);
      if (rest.residual == Residual::BeforeActivation) std::swap(inside.residual, rest.residual);
    }
    wanted[4] = inside.residual == Residual::None ? problem.operands[4] : wanted[0];
    const auto plan = on_onednn(wanted[0].dtype, problem.operands, wanted,
                                [&](const Layouts& operands) { return make(operands, inside); });
    return plan ? std::optional(finished(*plan, rest)) : std::nullopt;
  }
};

template <bool Transposed>
Plan plan_convolution(const Problem& problem) {
  const Layer layer(problem);
  Layouts wanted = all_contiguous(problem.operands, problem.operands[0].dtype);
  for (int i : {0, 1}) wanted[i] = Layout::channels_last(wanted[i].shape, wanted[i].dtype);
  wanted[3].dtype = DType::Float32;
  std::vector<double> settings;
  for (int i = 1; i < layer.attributes.size(); ++i)
    settings.push_back(from_attribute(layer.attributes[i]));
  const auto plan =
      layer.on_primitive(wanted, [&](const Layouts& operands, const Epilogue& epilogue) {
        return (Transposed ? onednn::deconvolution
                           : onednn::convolution)({operands, problem.present, settings, epilogue});
      });
  if (plan) return *plan;
  if (!Transposed) return layer.finished(layer.plain("convolution", 4), layer.epilogue);
  return layer.finished(layer.plain("convolution_input_gradient", 3), layer.epilogue,
                        problem.present[3]);
}

Plan plan_linear(const Problem& problem) {
  const Layer layer(problem);
  const bool pack = problem.attributes[4];
  const Plan plain = layer.plain("matmul", 4);
  if (plain.name.starts_with("onednn") && problem.operands[0].rank() == 2) {
    Layouts wanted = all_contiguous(problem.operands, problem.operands[0].dtype);
    for (int i : {1, 2})
      if (onednn::suits_matmul(problem.operands[i])) wanted[i] = problem.operands[i];
    const auto plan = layer.on_primitive(wanted, [&](const Layouts& at, const Epilogue& epilogue) {
      return onednn::matmul(at[0], at[1], at[2], problem.present[3], epilogue, pack);
    });
    if (plan) return *plan;
  }
  return layer.finished(plain, layer.epilogue);
}

// Operands `at` and the next: a table and its indices, or the rows themselves and nothing.
loops::RowSource rows_at(const Problem& problem, int at, int64_t wraps) {
  return {problem.operands[at], problem.present[at + 1] ? &problem.operands[at + 1] : nullptr,
          bool(wraps)};
}

// loops/rows.h names the operands. Attributes: whether each source's negative indices wrap.
const Kernel kRowDots{"row_dots", [](const Problem& p) {
                        return loops::row_dots(p.operands[0], rows_at(p, 1, p.attributes[0]),
                                               rows_at(p, 3, p.attributes[1]));
                      }};
const Kernel kRowMix{"row_mix", [](const Problem& p) {
                       return loops::row_mix(p.operands[0], p.operands[1],
                                             rows_at(p, 2, p.attributes[0]));
                     }};
const Kernel kRowUpdate{"row_update", [](const Problem& p) {
                          return loops::row_update(p.operands[0], p.operands[1],
                                                   rows_at(p, 2, p.attributes[0]));
                        }};

// A copy of dense runs, shared among threads as the elementwise kernels and convolutions are.
const Kernel kCopyRows{"copy_rows",
                       [](const Problem& p) { return loops::copy(p.operands[0], p.operands[1]); }};

const Kernel kChain{"chain", plan_chain};
const Kernel kConvolution{"fused_convolution", plan_convolution<false>};
const Kernel kDeconvolution{"fused_deconvolution", plan_convolution<true>};
const Kernel kLinear{"fused_matmul", plan_linear};

}  // namespace
}  // namespace tinydnn::kernels
