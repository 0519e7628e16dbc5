// Walking a call's arguments.
#include "autograd/fingerprint.h"

#include <bit>

namespace tinydnn::autograd {
namespace {

constexpr int kMostWords = 4096;

// Each value starts with a word that tells its kind: one of these, or an object's address.
enum { kInteger = 1, kFloat, kArray, kSlice, kFunction };

PyTypeObject* type_of(nb::object type) {
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

bool is_in_package(nb::handle module) {
  const std::string_view name = nb::isinstance<nb::str>(module) ? nb::str(module).c_str() : "";
  return name == "tinydnn" || name.starts_with("tinydnn.");
}

}  // namespace

bool Fingerprint::add(PyObject* value) {
  static PyTypeObject* const array_type = type_of(nb::borrow(nb::type<Array>()));
  static PyTypeObject* const enum_type = type_of(nb::module_::import_("enum").attr("EnumMeta"));
  static PyTypeObject* const kernel_type = Py_TYPE(nb::cpp_function([] {}).ptr());
  static PyTypeObject* const partial = type_of(nb::module_::import_("functools").attr("partial"));

  if (words.size() > kMostWords) return false;
  if (!value || value == Py_None || value == Py_True || value == Py_False || value == Py_Ellipsis)
    return words.push_back(std::bit_cast<int64_t>(value)), true;
  PyTypeObject* type = Py_TYPE(value);
  if (type == &PyLong_Type) {
    int overflow = 0;
    words.append(std::array<int64_t, 2>{kInteger, PyLong_AsLongLongAndOverflow(value, &overflow)});
    return !overflow;
  }
  if (type == &PyFloat_Type) {
    words.append(std::array<int64_t, 2>{kFloat, std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(value))});
    return true;
  }
  if (type == &PyFunction_Type) return add_function(value);
  if (type == array_type) return add_array(value), true;
  if (type == &PyUnicode_Type || Py_TYPE(type) == enum_type || type == kernel_type ||
      type == &PyType_Type || python.replayed_type.is(reinterpret_cast<PyObject*>(type)))
    return add_name(value), true;
  if (type == &PySlice_Type) {
    const auto* slice = reinterpret_cast<PySliceObject*>(value);
    words.push_back(kSlice);
    return add(slice->start) && add(slice->stop) && add(slice->step);
  }

  add_name(reinterpret_cast<PyObject*>(type));
  if (PyTuple_Check(value) || type == &PyList_Type)
    return add_all({PySequence_Fast_ITEMS(value), size_t(PySequence_Fast_GET_SIZE(value))});
  if (type == &PyDict_Type) {
    words.push_back(PyDict_GET_SIZE(value));
    PyObject *key, *item;
    for (Py_ssize_t at = 0; PyDict_Next(value, &at, &key, &item);)
      if (!add(key) || !add(item)) return false;
    return true;
  }
  if (type == partial)
    return std::ranges::all_of(std::array{"func", "args", "keywords"}, [&](const char* name) {
      return add(nb::getattr(value, name).ptr());
    });
  TensorObject* tensor = as_tensor(value);
  return tensor && add_tensor(*tensor);
}

bool Fingerprint::add_all(std::span<PyObject* const> values) {
  words.push_back(std::ssize(values));
  return std::ranges::all_of(values, [&](PyObject* value) { return add(value); });
}

void Fingerprint::add_name(PyObject* object) {
  words.push_back(std::bit_cast<int64_t>(object));
  named.push_back(object);
}

// Adds the object's place among the known ones. True if it is new.
bool Fingerprint::add_number(SmallVector<PyObject*, 16>& known, PyObject* object) {
  const auto number = std::ranges::find(known, object) - known.begin();
  words.push_back(number);
  if (number < known.size()) return false;
  return known.push_back(object), true;
}

// Ops make their closures anew on each call, so those count by their code and their contents.
bool Fingerprint::add_function(PyObject* function) {
  words.push_back(kFunction);
  if (!add_number(functions, function)) return true;
  PyObject *code = PyFunction_GET_CODE(function), *cells = PyFunction_GET_CLOSURE(function);
  add_name(code);
  if (!(reinterpret_cast<PyCodeObject*>(code)->co_flags & CO_NESTED)) return true;
  for (Py_ssize_t i = 0; cells && i < PyTuple_GET_SIZE(cells); ++i)
    if (!add(PyCell_GET(PyTuple_GET_ITEM(cells, i)))) return false;
  return add(PyFunction_GET_DEFAULTS(function)) && add(PyFunction_GET_KW_DEFAULTS(function));
}

bool Fingerprint::add_tensor(TensorObject& tensor) {
  if (!tensor.array || !tensor.node) return false;
  const bool is_view = tensor.base && tensor.base != Py_None;
  // Such a view gets a new node when it is next used, or raises.
  if (is_view && as_tensor(tensor.base)->node != tensor.base_node) return false;
  add_number(tensors, &tensor.head);
  add_array(tensor.array);
  add_node(tensor.node);
  words.push_back(is_view ? 1 + tensor.follows_base : 0);
  if (is_view) add_number(tensors, tensor.base), add_node(tensor.base_node);
  return true;
}

void Fingerprint::add_level(Level level) {
  const auto number = std::ranges::find(levels, level) - levels.begin();
  if (number == levels.size()) levels.push_back(level);
  words.append(std::array<int64_t, 2>{level.id ? number : -1, level.size});
}

void Fingerprint::add_node(PyObject* node) {
  if (node == Py_None) return words.push_back(-1);
  if (!add_number(nodes, node)) return;
  words.push_back(int64_t(node_in(node).kind));
  add_name(node_in(node).name.ptr());
}

void Fingerprint::add_array(PyObject* object) {
  const Array& array = *nb::inst_ptr<Array>(object);
  arrays.push_back(object);
  words.push_back(kArray);
  const int64_t start = storages[add_storage(array.storage, array)].start;
  words.push_back(array.offset * size_of(array.dtype) - start);
  words.push_back(array.rank() * kDTypes + int(array.dtype));
  words.append(array.shape);
  words.append(array.strides);
}

int Fingerprint::add_storage(const std::shared_ptr<Storage>& storage, const Array& array) {
  int number = 0;
  while (number < storages.size() && *storages[number].storage != storage) ++number;
  words.push_back(number);
  if (number < storages.size()) return number;

  // Where a view of reordered memory really lies depends on its whole offset.
  const int64_t start = array.storage->reordered() ? 0 : array.offset * size_of(array.dtype);
  storages.push_back({&storage, start, array.dtype});
  const Reordering* order = storage->reordering.get();
  words.push_back(storage->read_only + 2 * storage->is_shared() + 4 * bool(storage->origin) +
                  8 * bool(storage->batch) + 16 * (order ? order->shape.size() : 0));
  if (storage->batch) add_level(storage->batch->level), words.push_back(storage->batch->stride);
  if (order) words.append(order->shape), words.append(order->shown), words.append(order->actual);
  if (storage->origin) {
    const int origin = add_storage(storage->origin, array);
    storages[number].start = storages[origin].start;
  }
  return number;
}

bool Fingerprint::is_the_librarys() const {
  auto is_ours = [](PyObject* function) {
    PyObject* module = PyDict_GetItemString(PyFunction_GET_GLOBALS(function), "__name__");
    return module && is_in_package(module);
  };
  auto is_plain = [](nb::handle object) {
    if (PyUnicode_Check(object.ptr()) || PyCode_Check(object.ptr())) return true;
    const nb::object module = nb::getattr(object, "__module__", nb::none());
    return is_in_package(module) || module.equal(nb::str("builtins")) ||
           module.equal(nb::str("functools"));
  };
  return std::ranges::all_of(functions, is_ours) && std::ranges::all_of(named, is_plain);
}

}  // namespace tinydnn::autograd
