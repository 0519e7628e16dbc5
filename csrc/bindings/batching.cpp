// Bindings for vmap.
#include "core/batching.h"

#include "autograd/backward.h"
#include "autograd/replay.h"
#include "bindings/bindings.h"

namespace tinydnn {
namespace {

using namespace nb::literals;
using Pair = std::pair<int64_t, int64_t>;  // a level's id and size

nb::handle python_rule;  // never released, like the module

bool call_rule(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
               const Dims& attributes, const Scalars& scalars) {
  return bool(nb::bool_(python_rule(kernel.name, copies(outputs), copies(inputs),
                                    decode_attributes(kernel, attributes),
                                    std::vector(scalars.begin(), scalars.end()))));
}

// A replay could not tell which of its own levels a pair of numbers stands for.
Level named_level(Pair pair) {
  ++autograd::replay_refusals;
  return {pair.first, pair.second};
}

// It is native so that Ctrl-C cannot leave the level running.
nb::object call_mapped(nb::callable function, int64_t size, int randomness) {
  struct Scope {
    ~Scope() { batching.running.pop_back(); }
  };
  const Level level{Storage::count++, size};
  batching.running.push_back({level, Randomness(randomness)});
  const Scope scope;
  return function(Pair{level.id, level.size});
}

bool launch_named(const std::string& name, const kernels::MaybeArrays& outputs,
                  const kernels::MaybeArrays& inputs, Attributes attributes,
                  const std::vector<double>& scalars) {
  const Kernel& kernel = Kernel::named(name);
  Operands written, read;
  for (const auto& x : outputs) written.push_back(x ? &*x : nullptr);
  for (const auto& x : inputs) read.push_back(x ? &*x : nullptr);
  return launch(kernel, written, read, encode_attributes(kernel, attributes),
                {scalars.data(), scalars.data() + scalars.size()});
}

}  // namespace

void bind_batching(nb::module_& module) {
  module
      .def("set_batching_rules",
           [](nb::object kernel_rule, nb::object sum_samples, nb::object across_samples) {
             python_rule = kernel_rule.release();
             batching_rule = call_rule;
             autograd::steps.sum_samples = sum_samples.release();
             autograd::steps.across_samples = across_samples.release();
           })
      .def("call_mapped", &call_mapped,
           nb::sig("def call_mapped(function: Callable[[tuple[int, int]], Any], size: int, "
                   "randomness: int, /) -> Any"),
           "Call ``function(level)`` under a new level of vmap.")
      .def("is_mapping", [] { return !batching.running.empty(); })
      .def("is_running", [](Pair level) { return batching.is_running(named_level(level)); })
      .def("levels_of",
           [](const Array& x) {
             std::vector<Pair> levels;
             for (const Level level : levels_of(x)) levels.emplace_back(level.id, level.size);
             return levels;
           })
      .def("hide_batch",
           [](const Array& x, Pair level) { return hide_batch(x, named_level(level)); })
      .def("show_batch",
           [](const Array& x, Pair level) {
             // Only a batch's own storage shares its version with the result.
             return show_batch(x.storage->batch ? x : kernels::clone(x, x.dtype),
                               named_level(level));
           })
      .def(
          "all_samples",
          [](Array x) {
            if (x.storage->is_batched()) restore_order(x);
            std::vector<Level> levels = levels_of(x);
            std::ranges::sort(levels, std::greater());
            for (const Level level : levels) x = show_batch(x, level);
            return x;
          },
          "The array with every batch shown, the outermost first.")
      .def("randomness_of",
           [](Pair level) {
             const auto& all = batching.running;
             const auto found =
                 std::ranges::find(all, named_level(level), &Batching::Running::level);
             return int(found == all.end() ? Randomness::Error : found->randomness);
           })
      .def("launch", &launch_named, "Run a kernel on operands that are known to suit it.");
}

}  // namespace tinydnn
