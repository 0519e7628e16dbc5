// Bindings of the kernels.
#include "autograd/tensor.h"
#include "bindings/bindings.h"
#include "kernels/layers.h"
#include "kernels/moving.h"
#include "onednn/layers.h"
#include "onednn/planners.h"

namespace tinydnn {
namespace {

using namespace nb::literals;
using kernels::Operand;

// Python's `(op, value) -> Array | number`. Never released, like the module.
nb::handle operand_reader;

// Elementwise ops are the most frequent calls, so they take a Tensor without Python unwrapping it.
// `held` keeps alive what the result points to.
Operand read_operand(const char* op, nb::handle value, nb::object& held) {
  static const nb::handle array_type = nb::type<Array>();
  Operand operand;
  autograd::TensorObject* tensor = autograd::as_tensor(value);
  held = tensor ? autograd::array_of(*tensor) : nb::borrow(value);
  if (!held.type().is(array_type)) {
    if (nb::try_cast(value, operand.number, false)) return operand;
    if (!nb::isinstance<Array>(held)) held = operand_reader(op, value);
    if (!nb::isinstance<Array>(held)) return {.number = nb::cast<Scalar>(held)};
  }
  operand.array = nb::inst_ptr<Array>(held);
  return operand;
}

// Each formula is a function of its inputs, then its parameters, then an optional destination.
template <size_t... I, size_t... P>
void bind_formula(nb::module_& module, const Formula& formula, std::index_sequence<I...>,
                  std::index_sequence<P...>) {
  auto into = [&formula](decltype(I, nb::handle())... values, decltype(P, 0.)... constants,
                         const Array* out) {
    nb::object held[sizeof...(I)];
    const Operand all[] = {read_operand(formula.name, values, held[I])...};
    return kernels::elementwise(formula, all, {constants...}, out);
  };
  // Two overloads, because a default argument would take nanobind off its fast path.
  module.def(
      formula.name,
      [into](decltype(I, nb::handle())... values, decltype(P, 0.)... constants) {
        return into(values..., constants..., nullptr);
      },
      (void(I), nb::arg().none())..., (void(P), nb::arg())...);
  module.def(formula.name, into, (void(I), nb::arg().none())..., (void(P), nb::arg())...,
             nb::arg());
}

template <size_t Inputs, size_t Parameters = 0>
void bind_formulas(nb::module_& module) {
  for (const Formula& formula : loops::formulas())
    if (formula.inputs == Inputs && formula.parameters == Parameters)
      bind_formula(module, formula, std::make_index_sequence<Inputs>{},
                   std::make_index_sequence<Parameters>{});
  if constexpr (Parameters < 2)
    bind_formulas<Inputs, Parameters + 1>(module);
  else if constexpr (Inputs < kMostInputs)
    bind_formulas<Inputs + 1>(module);
}

void bind_layers(nb::module_& module) {
  using kernels::MaybeArrays;
  for (const auto table : {kernels::layers(), kernels::loop_layers()})
    for (const Kernel* layer : table)
      module.def(layer->name, [layer](const MaybeArrays& outputs, const MaybeArrays& inputs,
                                      Attributes attributes) {
        return kernels::run_layer(*layer, outputs, inputs, encode_attributes(*layer, attributes));
      });
  module.attr("LONGEST_SUM") = onednn::kLongestSum;
  module.def("onednn_takes", [](const Array& x) { return onednn::takes(x.dtype); });
}

void bind_moving(nb::module_& module) {
  module.def("gather_along", &kernels::gather_along)
      .def("scatter_along", &kernels::scatter_along)
      .def("nonzero", &kernels::nonzero)
      .def("copy_runs", &kernels::copy_runs)
      .def("add_runs", &kernels::add_runs)
      .def("triangle", &kernels::triangle)
      .def("bag_sums", &kernels::bag_sums, "source"_a, "indices"_a, "offsets"_a, "weights"_a.none(),
           "count"_a, "rows"_a, "padding"_a, "mean"_a, "transposed"_a)
      .def("bag_maxima", &kernels::bag_maxima)
      .def("bag_dots", &kernels::bag_dots);
}

void bind_losses(nb::module_& module) {
  nb::enum_<loops::LossReduction>(module, "LossReduction")
      .value("none", loops::LossReduction::None)
      .value("mean", loops::LossReduction::Mean)
      .value("sum", loops::LossReduction::Sum);
  module.def(
      "nll_loss",
      [](const Array& log_probs, const Array& target, const Array* weight, int64_t ignore_index,
         double smoothing, loops::LossReduction reduction) {
        return kernels::nll_loss(log_probs, target, weight, {ignore_index, smoothing, reduction});
      },
      "log_probs"_a, "target"_a, "weight"_a.none(), "ignore_index"_a, "smoothing"_a, "reduction"_a);
  module.def(
      "cross_entropy_backward",
      [](const Array& grad, const Array& divisor, const Array& log_probs, const Array& target,
         const Array* weight, int64_t ignore_index, double smoothing,
         loops::LossReduction reduction) {
        return kernels::cross_entropy_backward(grad, divisor, log_probs, target, weight,
                                               {ignore_index, smoothing, reduction});
      },
      "grad"_a, "divisor"_a, "log_probs"_a, "target"_a, "weight"_a.none(), "ignore_index"_a,
      "smoothing"_a, "reduction"_a);
}

}  // namespace

void bind_kernels(nb::module_& module) {
  bind_formulas<1>(module);
  bind_layers(module);
  bind_moving(module);
  bind_losses(module);
  nb::enum_<loops::Distribution>(module, "Distribution")
      .value("uniform", loops::Distribution::Uniform)
      .value("normal", loops::Distribution::Normal)
      .value("integer", loops::Distribution::Integer)
      .value("permutation", loops::Distribution::Permutation);

  nb::enum_<loops::Method>(module, "Method")
      .value("Adadelta", loops::Method::Adadelta)
      .value("Adagrad", loops::Method::Adagrad)
      .value("RMSprop", loops::Method::RMSprop)
      .value("SparseAdam", loops::Method::SparseAdam);

  module.def("copy_into", &kernels::copy_into)
      .def("fill", &kernels::fill)
      .def("copy", &kernels::clone)
      .def("contiguous", &kernels::contiguous)
      .def("concat", &kernels::concat)
      .def("result_type",
           [](nb::handle a, nb::handle b) {
             nb::object held[2];
             return kernels::result_type(std::array{read_operand("result_type", a, held[0]),
                                                    read_operand("result_type", b, held[1])});
           })
      .def("set_operand_reader", [](nb::object reader) { operand_reader = reader.release(); })
      .def("sum", &kernels::sum)
      .def("prod", &kernels::prod)
      .def("cumulate", &kernels::cumulate)
      .def("product_gradient", &kernels::product_gradient)
      .def("sum_of_distances", &kernels::sum_of_distances, "x"_a, "center"_a.none(), "dims"_a,
           "keepdim"_a, "squared"_a)
      .def("mean_deviation", &kernels::mean_deviation)
      .def("argmedian", &kernels::argmedian)
      .def("argsort", &kernels::argsort)
      .def("searchsorted", &kernels::searchsorted)
      .def("extreme", &kernels::extreme)
      .def("locate", &kernels::locate)
      .def("broadcast", &kernels::broadcast)
      .def("matmul", &kernels::matmul)
      .def("linear", &kernels::linear, "x"_a, "weight"_a, "bias"_a.none())
      .def("cosines", &kernels::cosines)
      .def("dropout", &kernels::dropout)
      .def("attention", &kernels::attention, "q"_a, "k"_a, "v"_a, "mask"_a.none(), "seed"_a.none(),
           "causal"_a, "scale"_a, "p"_a)
      .def("attention_backward", &kernels::attention_backward, "grad"_a, "q"_a, "k"_a, "v"_a,
           "mask"_a.none(), "seed"_a.none(), "causal"_a, "scale"_a, "p"_a)
      .def("cell", &kernels::cell)
      .def("cell_gradient", &kernels::cell_gradient, "h_grad"_a.none(), "c_grad"_a.none(),
           "saved"_a, "state"_a, "lstm"_a)
      .def("softmax", &kernels::softmax)
      .def("softmax_backward", &kernels::softmax_backward)
      .def("gather", &kernels::gather)
      .def("scatter", &kernels::scatter)
      .def("iota", &kernels::iota)
      .def("random", &kernels::random);
}

}  // namespace tinydnn
