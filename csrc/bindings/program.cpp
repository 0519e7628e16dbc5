// Bindings for building programs, and for inspecting kernel calls.
#include "autograd/region.h"
#include "bindings/bindings.h"
#include "kernels/check.h"

namespace tinydnn {
namespace {

using namespace nb::literals;
using autograd::ProgramHandle;

// `before(kernel, op, outputs, inputs)` returns None, or a function to call after the run.
void set_inspector(nb::object before) {
  static nb::object& current = *new nb::object;  // never released, like the module
  flush();
  current = before;
  inspector = [](const Kernel& kernel, const char* op, const Operands& outputs,
                 const Operands& inputs, const std::function<void()>& run) {
    const nb::object after = nb::object(current)(nb::cast(&kernel, nb::rv_policy::reference), op,
                                                 copies(outputs), copies(inputs));
    run();
    if (!after.is_none()) after();
  };
  if (before.is_none()) inspector = nullptr;
}

}  // namespace

nb::list copies(const Operands& operands) {
  nb::list all;
  for (const Array* array : operands) all.append(array ? nb::cast(Array(*array)) : nb::none());
  return all;
}

void bind_program(nb::module_& module) {
  module.def("set_inspector", &set_inspector, "before"_a.none());
  nb::enum_<kernels::ErrorType>(module, "ErrorType")
      .value("RuntimeError", kernels::ErrorType::Runtime)
      .value("IndexError", kernels::ErrorType::Index)
      .value("ValueError", kernels::ErrorType::Value);
  module.def("check_range", &kernels::check_range);

  using Place = Program::Place;
  nb::class_<Layout>(module, "Layout").def(nb::init<Dims, Dims, DType>());
  nb::class_<Place>(module, "Place").def(nb::init<int, int64_t, Layout>());
  nb::class_<ProgramHandle>(module, "Program")
      .def("__init__",
           [](ProgramHandle* self, int given, int64_t arena_bytes) {
             new (self) ProgramHandle{std::make_shared<Program>(given, arena_bytes)};
           })
      .def("add_own", [](ProgramHandle& self, const Array& x) { return self.program->add_own(x); })
      .def("watch", [](ProgramHandle& self, int block) { self.program->watch(block); })
      .def("add_step",
           [](ProgramHandle& self, const Kernel& kernel, std::vector<std::optional<Place>> operands,
              int outputs, Attributes attributes, int first_scalar, std::string name,
              std::string fused, bool setup, bool keeps) {
             self.program->add_step({&kernel, std::move(operands), outputs,
                                     encode_attributes(kernel, attributes), first_scalar, name,
                                     fused, setup, keeps});
           });
  module.def(
      "has_plan", [](const Kernel& kernel, const std::vector<std::optional<Layout>>& operands,
                     int outputs, Attributes attributes) {
        OperandLayouts layouts;
        for (const auto& layout : operands) layouts.push_back(layout ? &*layout : nullptr);
        return bool(
            plan_for(kernel, layouts, outputs, encode_attributes(kernel, attributes))->plan.run);
      });
}

}  // namespace tinydnn
