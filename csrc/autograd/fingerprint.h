// Fingerprint: everything about a call's arguments, except for the values in their tensors.
#pragma once

#include "autograd/tape.h"

namespace tinydnn::autograd {

// One of the library's pure functions does the same work on any arguments with the same `words`.
// The lists borrow what they hold, in the order in which it was met.
struct Fingerprint {
  // False if `value` holds anything but tensors, arrays, plain values, containers and functions.
  bool add(PyObject* value);
  // Whether each function and type in it is the library's own. This is slow, but equal words imply
  // an equal answer.
  bool is_the_librarys() const;
  // Each call of vmap has a new id, so a level counts by its place in `levels`.
  void add_level(Level level);

  struct Place {
    const std::shared_ptr<Storage>* storage;
    int64_t start;  // the byte from which offsets count, so that all slices of a dataset are alike
    DType dtype;
  };

  SmallVector<int64_t, 192> words;
  SmallVector<PyObject*, 16> tensors, arrays, nodes, functions;
  SmallVector<PyObject*, 32> named;  // objects that the words name by their addresses
  SmallVector<Place, 16> storages;   // those of the arrays, and their origins
  SmallVector<Level, 4> levels;

 private:
  bool add_all(std::span<PyObject* const> values);
  bool add_function(PyObject* function);
  bool add_tensor(TensorObject& tensor);
  void add_array(PyObject* object);
  void add_node(PyObject* node);
  int add_storage(const std::shared_ptr<Storage>& storage, const Array& array);
  void add_name(PyObject* object);
  bool add_number(SmallVector<PyObject*, 16>& known, PyObject* object);
};

}  // namespace tinydnn::autograd
