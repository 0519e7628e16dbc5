// Bindings for the compiler: watching kernel calls, and building and running programs.
#include "core/program.h"

#include "autograd/tensor.h"
#include "bindings/bindings.h"
#include "core/cpu.h"
#include "core/threads.h"
#include "kernels/check.h"

// It needs Python.h before it.
#include <structmember.h>

namespace tinydnn {
namespace {

using namespace nb::literals;

nb::list copies(const Operands& operands) {
  nb::list all;
  for (const Array* array : operands) all.append(array ? nb::cast(Array(*array)) : nb::none());
  return all;
}

// Passes what it sees to the methods `launched` and `exposed` of a Python object.
struct PythonObserver : Observer {
  nb::object target;

  void launched(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
                const Dims& attributes, const Scalars& scalars) override {
    target.attr("launched")(kernel.name, kernel.op(attributes), copies(outputs), copies(inputs),
                            decode_attributes(kernel, attributes),
                            std::vector(scalars.begin(), scalars.end()));
  }
  void exposed(const Array& array) override { target.attr("exposed")(Array(array)); }
};

nb::object observe(nb::object target, nb::callable function) {
  PythonObserver watching;
  watching.target = target;
  struct Restore {
    Observer* before;
    ~Restore() { observer = before; }
  } restore{std::exchange(observer, target.is_none() ? nullptr : &watching)};
  return function();
}

// `before(kernel, op, outputs, inputs)` returns None, or a function to call after the run.
void set_inspector(nb::object before) {
  static nb::object& current = *new nb::object;  // never released, like the module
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

// What a recording may know of an array's memory, without keeping it alive.
struct Memory {
  int64_t id, address, bytes;
  bool borrowed;
  std::optional<Reordering> reordering;
  std::weak_ptr<Storage> storage;
};

Memory memory_of(const Array& x) {
  std::shared_ptr<Storage> storage = x.storage;
  while (storage->origin) storage = storage->origin;
  const Storage* reordered = x.storage->reordered();
  return {storage->id,
          reinterpret_cast<int64_t>(storage->data),
          storage->bytes,
          bool(storage->owner),
          reordered ? std::optional(*reordered->reordering) : std::nullopt,
          storage};
}

// Places in Python's objects, each with the very object that it should hold, or with its length or
// keys. This errs towards reporting a change, and Python has the last word.
struct Guards {
  // An attribute may have to be unlike the object. Other kinds are left to Python.
  enum class Kind { Attribute, Unlike, Item, Length, Keys, Other };
  struct Guard {
    Kind kind;
    PyObject *holder, *key, *expected;  // the caller keeps them alive, where the collector sees
    Py_ssize_t at = 0;                  // a slot's offset, or where a dict last had the key
  };
  static constexpr Py_ssize_t kMostSearched = 64;
  std::vector<Guard> guards;

  void add(Kind kind, nb::handle holder, nb::handle key, nb::handle expected) {
    Guard& guard = guards.emplace_back(Guard{kind, holder.ptr(), key.ptr(), expected.ptr()});
    if (kind != Kind::Attribute && kind != Kind::Unlike) return;
    const nb::object member = nb::getattr(holder.type(), key, nb::none());
    if (!Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type)) return;
    const PyMemberDef* slot = reinterpret_cast<PyMemberDescrObject*>(member.ptr())->d_member;
    if (slot->type == T_OBJECT_EX) guard.at = slot->offset;
  }

  static bool holds(Guard& guard) {
    auto [kind, holder, key, expected, at] = guard;
    PyObject *name, *value;
    switch (kind) {
      case Kind::Attribute:
      case Kind::Unlike:
        value = at ? *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(holder) + at)
                   : nb::steal(PyObject_GetAttr(holder, key)).ptr();
        return (value == expected) == (kind == Kind::Attribute);
      case Kind::Length:
        return PyObject_Length(holder) == PyLong_AsSsize_t(expected);
      case Kind::Keys:
        if (PyDict_GET_SIZE(holder) != PyTuple_GET_SIZE(expected)) return false;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(expected); ++i)
          if (!PyDict_Next(holder, &at, &name, nullptr) || name != PyTuple_GET_ITEM(expected, i))
            return false;
        return true;
      case Kind::Item:
        if (!PyDict_Check(holder))
          return nb::steal(PyObject_GetItem(holder, key)).ptr() == expected;
        // Looking where the key last was costs less than hashing it.
        if (PyDict_Next(holder, &at, &name, &value) && name == key) return value == expected;
        if (PyDict_GET_SIZE(holder) <= kMostSearched)
          for (guard.at = at = 0; PyDict_Next(holder, &at, &name, nullptr) && name != key;)
            guard.at = at;
        return PyDict_GetItemWithError(holder, key) == expected;
      default:
        return false;
    }
  }

  int64_t first_change(size_t from) {
    while (from < guards.size() && holds(guards[from])) ++from;
    PyErr_Clear();
    return from < guards.size() ? int64_t(from) : -1;
  }
};

int settings() {
  return ((num_threads() * 2 + onednn_enabled()) * 2 + bool(inspector)) * 8 + int(default_float);
}

Array array_of(nb::handle tensor) {
  return nb::cast<Array>(autograd::array_of(*autograd::as_tensor(tensor)));
}

std::optional<nb::bytes> describe(nb::tuple arguments) {
  SmallVector<int64_t, 64> words;
  words.push_back(settings());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const nb::handle tensor = arguments[i];
    if (!tensor.type().is(autograd::python.tensor_type)) return std::nullopt;
    for (size_t other = 0; other < i; ++other)
      if (tensor.is(arguments[other])) return std::nullopt;
    if (autograd::as_tensor(tensor)->grad != Py_None || !autograd::node_of(tensor).is_none())
      return std::nullopt;
    const Array x = array_of(tensor);
    words.push_back(x.rank() * 256 + int(x.dtype));
    for (const Dims* dims : {&x.shape, &x.strides})
      for (int64_t n : *dims) words.push_back(n);
  }
  return nb::bytes(words.begin(), words.size() * sizeof(int64_t));
}

std::optional<nb::list> run(Program& program, nb::sequence inputs,
                            const std::vector<double>& numbers) {
  nb::list tensors = nb::steal<nb::list>(PySequence_List(inputs.ptr()));
  std::vector<Array> arrays;
  arrays.reserve(tensors.size());
  for (nb::handle tensor : tensors) arrays.push_back(array_of(tensor));
  auto results = program.run(arrays, numbers);
  if (!results) return std::nullopt;
  for (Array& array : *results) tensors.append(autograd::wrap(nb::cast(std::move(array))));
  return tensors;
}

void bind_recording(nb::module_& module) {
  nb::class_<Reordering>(module, "Reordering");
  nb::class_<Memory>(module, "Memory")
      .def("__init__", [](Memory* self, const Array& x) { new (self) Memory(memory_of(x)); })
      .def_ro("id", &Memory::id)
      .def_ro("address", &Memory::address)
      .def_ro("size", &Memory::bytes)
      .def_ro("borrowed", &Memory::borrowed)
      .def_ro("reordering", &Memory::reordering)
      .def("is_alive", [](const Memory& memory) { return !memory.storage.expired(); })
      .def("contents", [](const Memory& memory) {
        const auto storage = memory.storage.lock();
        return storage ? nb::bytes(storage->data, storage->bytes) : nb::bytes();
      });
  nb::enum_<Guards::Kind>(module, "Guard")
      .value("attribute", Guards::Kind::Attribute)
      .value("unlike", Guards::Kind::Unlike)
      .value("item", Guards::Kind::Item)
      .value("length", Guards::Kind::Length)
      .value("keys", Guards::Kind::Keys)
      .value("other", Guards::Kind::Other);
  nb::class_<Guards>(module, "Guards")
      .def(nb::init())
      .def("add", &Guards::add, "kind"_a, "holder"_a, "key"_a.none(), "expected"_a.none())
      .def("first_change", &Guards::first_change);
  module
      .def("observe", &observe, "observer"_a.none(), "function"_a,
           nb::sig("def observe(observer: object, function: collections.abc.Callable[[], "
                   "typing.Any]) -> typing.Any"))
      .def("set_inspector", &set_inspector, "before"_a.none())
      .def("storages_made", [] { return Storage::count; })
      .def("storage_id", [](const Array& x) { return x.storage->id; })
      .def("tag_of", [](const Array& x) { return x.tag; })
      .def("tagged", [](Array x, int64_t tag) { return x.tag = tag, x; })
      .def("settings", &settings,
           "A number that changes with each process-wide setting that a recording depends on.")
      .def("describe", &describe,
           nb::sig("def describe(arguments: tuple[object, ...], /) -> bytes | None"),
           "The settings and the layouts, if the arguments are distinct tensors off the tape.");
}

}  // namespace

void bind_program(nb::module_& module) {
  bind_recording(module);
  nb::enum_<kernels::ErrorType>(module, "ErrorType")
      .value("RuntimeError", kernels::ErrorType::Runtime)
      .value("IndexError", kernels::ErrorType::Index)
      .value("ValueError", kernels::ErrorType::Value);
  module.def("check_range", &kernels::check_range);

  using Place = Program::Place;
  nb::class_<Layout>(module, "Layout").def(nb::init<Dims, Dims, DType>());
  nb::class_<Place>(module, "Place").def(nb::init<int, int64_t, Layout>());
  nb::class_<Program::Use>(module, "Use")
      .def(nb::init<bool, bool, bool>(), "written"_a, "versioned"_a, "watched"_a);
  nb::class_<Program>(module, "Program")
      .def(nb::init())
      .def("is_running", &Program::is_running)
      .def("add_input", &Program::add_input)
      .def("add_held", &Program::add_held)
      .def("add_fresh", &Program::add_fresh, "bytes"_a, "reordering"_a.none())
      .def("add_result", &Program::add_result)
      .def("add_step",
           [](Program& program, const Kernel& kernel, std::vector<std::optional<Place>> operands,
              Attributes attributes, int first_scalar, std::string name, std::string fused,
              bool setup, bool keeps) {
             program.add_step({&kernel, std::move(operands), encode_attributes(kernel, attributes),
                               first_scalar, name, fused, setup, keeps});
           })
      .def("run", &run,
           nb::sig("def run(self, inputs: Sequence[object], numbers: Sequence[float], /) "
                   "-> list[typing.Any] | None"),
           "The input tensors and then the results, or None if it cannot run now.");
  module.def("has_plan",
             [](const Kernel& kernel, const std::vector<std::optional<Layout>>& operands,
                Attributes attributes) {
               return bool(Program::plan(kernel, operands, encode_attributes(kernel, attributes)));
             });
}

}  // namespace tinydnn
