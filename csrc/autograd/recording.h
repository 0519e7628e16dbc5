// Recording: what one call of a pure function did, in a form that can be done again without Python.
#pragma once

#include "autograd/fingerprint.h"
#include "core/trace.h"

namespace tinydnn::autograd {

struct Recording {
  // Calls the function, whose arguments have the fingerprint `given`, and returns its result.
  // Afterwards `usable` tells whether everything that it did has been written down.
  nb::object record(const std::function<nb::object()>& call, const Fingerprint& given,
                    const std::function<bool(Fingerprint&)>& take_fingerprint);
  nb::object replay(const Fingerprint& given) const;

  // A storage. Those of the arguments come first.
  struct Block {
    // A Held one is the same in every run: a number, or the random state.
    enum Kind { Given, Restored, Held, Temporary, Result } kind;
    int64_t bytes = 0;
    int64_t version = 0;  // how far the call raises it
    int origin = -1;
    std::optional<Reordering> reordering{};
    std::shared_ptr<Storage> held{};
    int last_call = -1;
    std::optional<Batch> batch{};  // its level's id is a place in the fingerprint, counted from 1
  };
  // Before call number `call`, the order of block `storage` is restored, into block `memory`.
  struct Restore {
    size_t call;
    int storage, memory;
  };
  // A Python object that the result holds. `parts` are earlier values.
  struct Value {
    enum Kind { Constant, GivenTensor, GivenArray, GivenNode, Array, Tensor, Node, Sequence } kind;
    int index = 0;             // in the fingerprint or in `nodes`; for an array, its block
    nb::object object{};       // a constant, or a sequence's type
    std::vector<int> parts{};  // of a tensor: its array, its node, and its base if it has one
    Layout layout{};
    int64_t offset = 0;  // in bytes
    bool follows_base = false;
  };
  struct NewNode {
    struct Edge {
      int source, rule, first, end;
    };
    struct Saved {
      int value, node, result;  // -1 for what is null
      int block;  // of a tensor, whose version counts from that block's before the call
      int64_t version;
    };
    Node::Kind kind;
    DType dtype;
    Dims shape;
    nb::object name;
    int output, rule;
    Layouts outputs;
    std::vector<Edge> edges{};
    std::vector<Saved> saved{};
    std::vector<Level> levels{};  // numbered as a block's is
  };

  bool usable = false, keeps_gil = false;
  std::vector<int64_t> words;
  std::vector<nb::object> named;  // kept alive, so that no other object gets their addresses
  Trace trace;
  std::vector<Block> blocks;
  std::vector<Restore> restores;
  std::vector<Value> values;
  std::vector<NewNode> nodes;  // oldest first
  int result = 0;
};

}  // namespace tinydnn::autograd
