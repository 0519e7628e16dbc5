// Writing down a call: its kernel calls as they happen, and then the objects in its result.
#include "autograd/recording.h"

#include <map>
#include <unordered_map>

#include "autograd/replay.h"

namespace tinydnn::autograd {
namespace {

constexpr size_t kMostCalls = 1024;
constexpr int64_t kMostNodes = 256;

using Block = Recording::Block;
using Value = Recording::Value;

// Thrown at anything in a result that a replay could not make again.
struct Refusal {};

int place_of(const SmallVector<PyObject*, 16>& objects, nb::handle object) {
  const auto found = std::ranges::find(objects, object.ptr());
  return found == objects.end() ? -1 : int(found - objects.begin());
}

class Recorder : public Observer {
 public:
  Recorder(Recording& out, const Fingerprint& given) : out_(out), given_(given) {
    for (const auto& [storage, start, dtype] : given.storages) {
      numbers_[(*storage)->id] = add({Block::Given}, start, (*storage)->version());
      storages_.push_back(*storage);
      if ((*storage)->reordering) reordered_[(*storage)->origin->id] = numbers_[(*storage)->id];
      shared_ += !(*storage)->origin && (*storage)->is_shared();
    }
    for (const auto* objects : {&given.tensors, &given.arrays, &given.nodes})
      for (PyObject* object : *objects) alive_.push_back(nb::borrow(object));
  }

  void launched(const std::shared_ptr<const Planned>& planned, const Operands& outputs,
                const Operands& inputs, const Scalars& scalars) override {
    refused_ |= planned->kernel.calls_python || out_.trace.calls.size() >= kMostCalls;
    if (refused_) return;
    out_.trace.begin_call(planned, scalars);
    for (const Operands* side : {&outputs, &inputs})
      for (const Array* x : *side)
        out_.trace.operands.push_back(x ? operand(*x, side == &outputs) : Trace::Operand{-1, 0});
  }

  void exposed(const Array&) override { refused_ = true; }

  void restored(const Storage& from, const Storage& to) override {
    const auto found = reordered_.find(from.id);
    if (found == reordered_.end() || from.origin || to.origin) return void(refused_ = true);
    numbers_[to.id] = add({Block::Restored});
    out_.restores.push_back({out_.trace.calls.size(), found->second, numbers_[to.id]});
  }

  void finish(nb::handle result) {
    if (refused_ || Node::count - first_node_ > kMostNodes) throw Refusal{};
    for (size_t i = 0; i < storages_.size(); ++i)
      if (!storages_[i]->batch) out_.blocks[i].version = storages_[i]->version() - versions_[i];
    out_.result = value_of(result);
    for (auto& [order, made] : new_nodes_) {
      out_.values[made.first].index = int(out_.nodes.size());
      out_.nodes.push_back(std::move(made.second));
    }
  }

 private:
  int add(Block block, int64_t start = 0, int64_t version = 0) {
    out_.blocks.push_back(std::move(block));
    starts_.push_back(start);
    versions_.push_back(version);
    return int(out_.blocks.size()) - 1;
  }

  // Whether the call has made the storage, and nothing has put values into it.
  bool is_blank(const Storage& storage) const { return storage.id >= first_new && !storage.writes; }

  Trace::Operand operand(const Array& x, bool write) {
    const std::shared_ptr<Storage>& memory = x.memory();
    const auto [found, is_new] = numbers_.try_emplace(memory->id);
    if (is_new && (memory->is_number ? memory->id >= first_new : memory.get() == random_state)) {
      found->second = add({.kind = Block::Held, .held = memory});
    } else if (is_new) {
      refused_ |= !is_blank(*memory);
      found->second = add({Block::Temporary, memory->bytes});
    }
    Block& block = out_.blocks[found->second];
    block.last_call = int(out_.trace.calls.size()) - 1;
    // The words do not tell whether two of NumPy's arrays overlap.
    refused_ |=
        write && ((block.held && memory->is_number) || (memory->is_shared() && shared_ > 1));
    out_.keeps_gil |= write && block.kind == Block::Given && reordered_.contains(memory->id);
    return {found->second, x.offset * size_of(x.dtype) - starts_[found->second]};
  }

  Level numbered(Level level) const {
    const auto found = std::ranges::find(given_.levels, level);
    if (level.id && found == given_.levels.end()) throw Refusal{};
    return {level.id ? found - given_.levels.begin() + 1 : 0, level.size};
  }

  int block_of(const Storage& storage) {
    if (!numbers_.contains(storage.id)) {
      if (!is_blank(storage)) throw Refusal{};
      const int origin = storage.origin ? block_of(*storage.origin) : -1;
      numbers_[storage.id] =
          add({Block::Temporary, storage.bytes, 0, origin, {}},
              storage.origin ? starts_[origin] : 0, storage.batch ? versions_[origin] : 0);
    }
    Block& block = out_.blocks[numbers_[storage.id]];
    if (block.kind == Block::Held || block.kind == Block::Restored) throw Refusal{};
    if (block.kind == Block::Temporary) {
      block.kind = Block::Result;
      block.version = storage.own_version;
      if (storage.batch) block.batch = {numbered(storage.batch->level), storage.batch->stride};
      if (storage.reordering) block.reordering = *storage.reordering;
    }
    return numbers_[storage.id];
  }

  int value_of(nb::handle object) {
    if (!object) return -1;
    if (const auto found = values_.find(object.ptr()); found != values_.end()) return found->second;
    const bool is_new_node = nb::isinstance<Node>(object) && place_of(given_.nodes, object) < 0;
    Value value = is_new_node ? Value{Value::Node} : describe(object);
    out_.values.push_back(std::move(value));
    const int number = values_[object.ptr()] = int(out_.values.size()) - 1;
    if (is_new_node)
      new_nodes_.emplace(node_in(object).order, std::pair(number, describe_node(object)));
    return number;
  }

  Value describe(nb::handle object) {
    if (const int i = place_of(given_.tensors, object); i >= 0) return {Value::GivenTensor, i};
    if (const int i = place_of(given_.arrays, object); i >= 0) return {Value::GivenArray, i};
    if (const int i = place_of(given_.nodes, object); i >= 0) return {Value::GivenNode, i};
    if (nb::isinstance<Array>(object)) {
      const Array& array = *nb::inst_ptr<Array>(object);
      const int block = block_of(*array.storage);
      return {Value::Array, block, {},
              {},           array, array.offset * size_of(array.dtype) - starts_[block]};
    }
    if (object.type().is(python.tensor_type)) {
      const TensorObject& tensor = *as_tensor(object);
      Value value{Value::Tensor, 0, {}, {value_of(tensor.array), value_of(tensor.node)}};
      if (tensor.grad != Py_None) throw Refusal{};
      if (tensor.base == Py_None) return value;
      if (as_tensor(tensor.base)->node != tensor.base_node) throw Refusal{};
      value.parts.push_back(value_of(tensor.base));
      value.follows_base = tensor.follows_base;
      return value;
    }
    // A list is made anew each time, since its receiver may change it.
    const bool is_list = PyList_CheckExact(object.ptr());
    if (Fingerprint inside; !is_list && inside.add(object.ptr()) && inside.arrays.empty() &&
                            !PyDict_Check(object.ptr()) && inside.is_the_librarys())
      return {Value::Constant, 0, nb::borrow(object)};
    if (!is_list && !PyTuple_Check(object.ptr())) throw Refusal{};
    Value value{Value::Sequence, 0, nb::borrow(object.type())};
    for (const nb::handle item : object) value.parts.push_back(value_of(item));
    return value;
  }

  Recording::NewNode describe_node(nb::handle object) {
    const Node& node = node_in(object);
    if (node.order < first_node_ || node.hooks || node.sink || node.custom) throw Refusal{};
    Recording::NewNode made{node.kind,   node.dtype,          node.shape,  node.name,
                            node.output, value_of(node.rule), node.outputs};
    for (const Level level : node.levels) made.levels.push_back(numbered(level));
    for (const Edge& edge : node.edges)
      made.edges.push_back({value_of(edge.source), value_of(edge.rule), edge.first, edge.end});
    for (const Saved& saved : node.saved) {
      const bool is_tensor = saved.version != Saved::kNotATensor;
      const int block = is_tensor ? block_of(*nb::inst_ptr<Array>(saved.value)->storage) : -1;
      made.saved.push_back({value_of(saved.value), value_of(saved.node), saved.result, block,
                            saved.version - (is_tensor ? versions_[block] : 0)});
    }
    return made;
  }

  Recording& out_;
  const Fingerprint& given_;
  const int64_t first_node_ = Node::count;
  std::vector<std::shared_ptr<Storage>> storages_;  // the given ones
  std::vector<nb::object> alive_;
  std::vector<int64_t> starts_, versions_;      // of each block, before the call
  std::unordered_map<int64_t, int> numbers_;    // each storage's block, by its id
  std::unordered_map<int64_t, int> reordered_;  // the block that reorders a memory, by its id
  std::unordered_map<PyObject*, int> values_;
  std::map<int64_t, std::pair<int, Recording::NewNode>> new_nodes_;  // with its value, by order
  int shared_ = 0;
  bool refused_ = false;
};

}  // namespace

nb::object Recording::record(const std::function<nb::object()>& call, const Fingerprint& given,
                             const std::function<bool(Fingerprint&)>& take_fingerprint) {
  words.assign(given.words.begin(), given.words.end());
  if (!given.is_the_librarys()) return call();
  for (PyObject* object : given.named) named.push_back(nb::borrow(object));
  Recorder recorder(*this, given);
  const int64_t settings = plan_settings(), refusals = replay_refusals;
  const nb::object returned = (Observing(&recorder), call());
  // A replay would not repeat a change to the arguments, such as a tracked in-place op makes.
  Fingerprint after;
  if (!take_fingerprint(after) || after.tensors != given.tensors || after.arrays != given.arrays ||
      after.nodes != given.nodes || (restores.empty() && after.words != given.words) ||
      settings != plan_settings() || refusals != replay_refusals)
    return returned;
  try {
    recorder.finish(returned);
    usable = true;
  } catch (const Refusal&) {
  }
  return returned;
}

}  // namespace tinydnn::autograd
