// Kernels that only the compiler calls, each standing for several of the others.
#include "kernels/staging.h"
#include "loops/chain.h"
#include "loops/convolution.h"
#include "loops/map.h"
#include "onednn/layers.h"

namespace tinydnn::kernels {
namespace {

using loops::Link;
using onednn::Epilogue;
using Residual = Epilogue::Residual;

struct Chain {
  std::vector<Link> links;

  void fields(auto field) { field("links", links); }
};

Plan plan_chain(const Problem& problem, const Chain& chain) {
  return loops::chain(chain.links, problem.operands);
}

// The plan of an unfused kernel, whose operands are the first ones of `problem`.
Plan plain_plan(const char* name, Problem problem, const Dims& attributes = {}) {
  const Kernel& kernel = Kernel::named(name);
  problem.signature = &kernel;
  problem.operands.resize(kernel.outputs.size() + kernel.inputs.size());
  problem.present.resize(problem.operands.size());
  return kernel.plan(problem, attributes);
}

// Runs `first`, and then applies `rest`, and the bias too if asked, in one pass over the result.
Plan with_epilogue(const Problem& problem, Plan first, const Epilogue& rest,
                   bool add_bias = false) {
  const Layout &out = problem["result"], &bias = problem["bias"];
  Layouts operands{out};
  SmallVector<int, 3> sources{problem.index("result")};
  std::vector<Link> links;
  auto add = [&](const char* name, const Layout& layout) {
    links.push_back({&loops::formula("add"), {}, 0, {0, sources.size(), 0}});
    operands.push_back(layout);
    sources.push_back(problem.index(name));
  };
  if (add_bias) add("bias", {out.shape, {0, bias.strides[0], 0, 0}, bias.dtype});
  if (rest.add_residual == Residual::BeforeActivation) add("residual", problem["residual"]);
  if (rest.activation) links.push_back({rest.activation, rest.parameters, 0, {}});
  if (rest.add_residual == Residual::AfterActivation) add("residual", problem["residual"]);
  if (links.empty() || !first.run) return first;
  const Plan chain = loops::chain(links, operands);
  return in_sequence(first, chain.with_run([sources, run = chain.run](Data data, Context) {
    std::byte* picked[3];
    for (int i = 0; i < sources.size(); ++i) picked[i] = data[sources[i]];
    run(picked, nullptr);
  }));
}

// The primitive `make(call, epilogue)`, with as much of the epilogue as oneDNN gets right. A loop
// applies the rest.
template <class Make>
std::optional<Plan> on_primitive(const Problem& problem, Problem wanted, const Epilogue& epilogue,
                                 const Make& make) {
  Epilogue inside = epilogue, rest;
  if (epilogue.activation && !onednn::post_op(epilogue)) {
    std::swap(inside, rest);
    if (rest.add_residual == Residual::BeforeActivation)
      std::swap(inside.add_residual, rest.add_residual);
  }
  wanted["residual"] =
      inside.add_residual == Residual::None ? problem["residual"] : wanted["result"];
  const auto plan = on_onednn(
      wanted["result"].dtype, problem.operands, wanted.operands, [&](const Layouts& operands) {
        return make(onednn::Call{{problem.signature, operands, problem.present}}, inside);
      });
  return plan ? std::optional(with_epilogue(problem, *plan, rest)) : std::nullopt;
}

Problem contiguous_operands(Problem problem) {
  problem.operands = all_contiguous(problem.operands, problem["result"].dtype);
  return problem;
}

struct FusedConvolution {
  onednn::Convolution convolution;
  Epilogue epilogue;

  void fields(auto field) {
    convolution.fields(field);
    epilogue.fields(field);
  }
};

template <bool Transposed>
Plan plan_fused_convolution(const Problem& problem, const FusedConvolution& fused) {
  Problem wanted = contiguous_operands(problem);
  for (Layout* image : {&wanted["result"], &wanted["input"]})
    *image = Layout::channels_last(image->shape, image->dtype);
  wanted["bias"].dtype = DType::Float32;
  auto make = [&](const onednn::Call& call, const Epilogue& epilogue) {
    return (Transposed ? onednn::fused_deconvolution : onednn::fused_convolution)(
        call, fused.convolution, epilogue);
  };
  const Plan plain = plain_plan(Transposed ? "convolution_input_gradient" : "convolution", problem,
                                encode(fused.convolution));
  // Our loops save more than the epilogue's own pass costs, except on an input of few channels.
  if (!plain.run || plain.backend == Backend::Onednn ||
      problem["input"].shape[1] <= loops::kFewChannels)
    if (auto plan = on_primitive(problem, wanted, fused.epilogue, make)) return *plan;
  return with_epilogue(problem, plain, fused.epilogue, Transposed && problem.has("bias"));
}

struct FusedMatmul {
  Epilogue epilogue;
  bool pack;  // whether the weight changes so seldom that a copy in oneDNN's own layout pays

  void fields(auto field) {
    epilogue.fields(field);
    field("pack", pack);
  }
};

Plan plan_fused_matmul(const Problem& problem, const FusedMatmul& fused) {
  const Plan plain = plain_plan("matmul", problem);
  if (plain.backend == Backend::Onednn && problem["result"].rank() == 2) {
    Problem wanted = contiguous_operands(problem);
    for (const char* name : {"input", "weight"})
      if (onednn::suits_matmul(problem[name])) wanted[name] = problem[name];
    auto make = [&](const onednn::Call& call, const Epilogue& epilogue) {
      return onednn::matmul(call["result"], call["input"], call["weight"], call.has("bias"),
                            epilogue, fused.pack);
    };
    if (auto plan = on_primitive(problem, wanted, fused.epilogue, make)) return *plan;
  }
  return with_epilogue(problem, plain, fused.epilogue);
}

// A copy of dense runs, shared among threads as the elementwise kernels and convolutions are.
Plan plan_copy_rows(const Problem& problem) {
  return loops::copy(problem["result"], problem["input"]);
}

// The links number their registers from the first output on.
const KernelWith<Chain> kChain{
    {.name = "chain", .outputs = {"results..."}, .inputs = {"inputs..."}}, plan_chain};
const KernelWith<FusedConvolution> kFusedConvolution{
    {.name = "fused_convolution",
     .outputs = {"result"},
     .inputs = {"input", "weight", "bias?", "residual?"},
     .keeps = "weight"},
    plan_fused_convolution<false>};
const KernelWith<FusedConvolution> kFusedDeconvolution{
    {.name = "fused_deconvolution",
     .outputs = {"result"},
     .inputs = {"input", "weight", "bias?", "residual?"},
     .keeps = "weight"},
    plan_fused_convolution<true>};
const KernelWith<FusedMatmul> kFusedMatmul{{.name = "fused_matmul",
                                            .outputs = {"result"},
                                            .inputs = {"input", "weight", "bias?", "residual?"},
                                            .keeps = "weight"},
                                           plan_fused_matmul};
const Kernel kCopyRows{{.name = "copy_rows", .outputs = {"result"}, .inputs = {"input"}},
                       plan_copy_rows};

}  // namespace
}  // namespace tinydnn::kernels
