// Any kernel on each sample of a batch: one call, one plan, and the samples shared among threads.
#include "core/threads.h"
#include "kernels/kernels.h"
#include "loops/tasks.h"

namespace tinydnn::kernels {
namespace {

struct Repeat {
  std::string kernel;
  std::vector<int64_t> words;  // its attributes

  Dims attributes() const { return {words.data(), words.data() + words.size()}; }
  const char* label() const { return Kernel::named(kernel).op(attributes()); }
  bool may_raise() const { return Kernel::named(kernel).must_run(attributes()); }
  void fields(auto field) {
    field("kernel", kernel);
    field("words", words);
  }
};

Plan plan_repeat(const Problem& problem, const Repeat& repeat) {
  const Kernel& kernel = Kernel::named(repeat.kernel);
  Problem sample{&kernel, {}, problem.present};
  const int64_t count = problem.operands[0].shape[0];
  int64_t elements = 1;
  Dims steps;  // in bytes
  for (const Layout& x : problem.operands) {
    const int first = x.rank() > 0;  // an absent operand has no axes
    sample.operands.push_back({{x.shape.begin() + first, x.shape.end()},
                               {x.strides.begin() + first, x.strides.end()},
                               x.dtype});
    steps.push_back(first && x.shape[0] > 1 ? x.strides[0] * size_of(x.dtype) : 0);
    elements += sample.operands.back().numel();
  }

  // A few large samples are better served by all threads working on each.
  int threads = threads_for(count * elements);
  if (count < 4 * threads && count % threads && threads_for(elements) > 1) threads = 1;
  struct Scope {
    bool before;
    ~Scope() { confinement.alone = before; }
  } scope{std::exchange(confinement.alone, confinement.alone || threads > 1)};
  const Plan plan = kernel.plan(sample, repeat.attributes());
  if (!plan.run) return plan;

  const int64_t grain = ceil_div(1 << 14, elements);
  return plan.with_run([=, run = plan.run](Data data, const double* scalars) {
    loops::balanced_for(count, grain, threads, [&](int64_t i, int64_t end) {
      for (SmallVector<std::byte*, 16> operands(steps.size(), nullptr); i < end; ++i) {
        for (int j = 0; j < steps.size(); ++j) operands[j] = data[j] + i * steps[j];
        run(operands.begin(), scalars);
      }
    });
  });
}

const KernelWith<Repeat> kRepeat{
    {.name = "repeat", .outputs = {"results..."}, .inputs = {"inputs..."}, .reads_outputs = true},
    plan_repeat};

}  // namespace
}  // namespace tinydnn::kernels
