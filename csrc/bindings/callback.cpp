// A kernel that calls Python, so that a compiled step can include what only Python does.
#include <deque>

#include "bindings/bindings.h"
#include "core/launch.h"

namespace tinydnn {
namespace {

struct Callback {
  std::string name;
  nb::object function;
};
// Never released, like the module. A deque keeps the names in place.
auto& callbacks = *new std::deque<Callback>;

struct Invocation {
  int64_t number;  // of the callback
  std::vector<int64_t> integers;

  const char* label() const { return callbacks[number].name.c_str(); }
  void fields(auto field) {
    field("number", number);
    field("integers", integers);
  }
};

Plan plan_callback(const Problem& problem, const Invocation& call) {
  return {"python", [problem, call](Data data, const double*) {
            const nb::gil_scoped_acquire locked;
            nb::list memories;
            for (size_t i = 1; i < problem.operands.size(); ++i)
              memories.append(nb::steal(PyMemoryView_FromMemory(
                  as<char>(data[i]), problem.operands[i].bytes(), PyBUF_WRITE)));
            callbacks[call.number].function(memories, *nb::cast(call.integers));
          }};
}

const KernelWith<Invocation> kCallback{{.name = "callback",
                                        .outputs = {"unused", "results..."},
                                        .inputs = {"inputs..."},
                                        .reads_outputs = true,
                                        .has_effects = true,
                                        .calls_python = true},
                                       plan_callback};

void call_back(size_t number, const kernels::Arrays& outputs, const kernels::Arrays& inputs,
               const Dims& integers) {
  const char* name = callbacks.at(number).name.c_str();
  // It must run even if its results are empty.
  const Array unused = Array::empty({}, DType::Bool);
  Operands written{&unused}, read;
  for (auto [arrays, operands] : {std::pair{&outputs, &written}, std::pair{&inputs, &read}})
    for (const Array& array : *arrays) {
      if (!array.is_contiguous()) fail(name, "its operands must be contiguous");
      restore_order(array);
      operands->push_back(&array);
    }
  launch(kCallback, written, read, {int64_t(number), {integers.begin(), integers.end()}});
}

}  // namespace

void bind_callback(nb::module_& module) {
  module.def("add_callback", [](std::string name, nb::object function) {
    callbacks.push_back({name, function});
    return callbacks.size() - 1;
  });
  module.def("call_back", &call_back,
             "Call ``function(memories, *integers)``, with each operand's bytes, outputs first.");
}

}  // namespace tinydnn
