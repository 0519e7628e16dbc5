// The cache of recordings, and replaying one.
#include "autograd/replay.h"

#include <unordered_map>

#include "autograd/recording.h"
#include "core/batching.h"
#include "core/queue.h"

namespace tinydnn::autograd {
namespace {

constexpr size_t kMostRecordings = 4096;
constexpr int kSightings = 3;
// Recordings are paid for by later calls, mostly by replays, so that a program in which every call
// comes just often enough to be recorded does not spend its time on that.
constexpr int64_t kRecordingPrice = 128, kReplayEarns = 16, kMostCredit = 512 * kRecordingPrice;
// Recordings keep their plans alive, so they go when the plan cache has turned over.
constexpr int64_t kMostEvictedPlans = 1024;

struct Cache {
  std::unordered_map<uint64_t, std::shared_ptr<const Recording>> recordings;
  std::unordered_map<uint64_t, int> sightings;
  int64_t evicted = 0, credit = kMostCredit;

  bool is_frequent(uint64_t hash) {
    if (sightings.size() >= 2 * kMostRecordings) sightings.clear();
    credit = std::min(credit + 1, kMostCredit);
    if (++sightings[hash] < kSightings || credit < kRecordingPrice) return false;
    credit -= kRecordingPrice;
    sightings.erase(hash);
    return true;
  }

  void add(uint64_t hash, std::shared_ptr<const Recording> recording) {
    if (recordings.size() >= kMostRecordings || evicted_plans() - evicted >= kMostEvictedPlans) {
      evicted = evicted_plans();
      std::exchange(recordings, {});
    }
    recordings[hash] = std::move(recording);
  }
};
// Never destroyed: Python may be gone before static destructors run.
Cache& cache = *new Cache;

// One run of a recording. Its vectors are used again, since allocating them would cost as much as
// a small kernel.
class Player {
 public:
  nb::object play(const Recording& recording, const Fingerprint& given) {
    make_storages(recording, given);
    const nb::object result = make_result(recording, given);
    for (int i = 0; i < std::ssize(recording.blocks); ++i)
      if (recording.blocks[i].version) storages_[i]->version() += recording.blocks[i].version;
    run_calls(recording, given);
    return result;
  }

  void clear() { storages_.clear(), starts_.clear(), values_.clear(), nodes_.clear(); }

 private:
  using Block = Recording::Block;
  using Value = Recording::Value;

  static Level actual(Level numbered, const Fingerprint& given) {
    return numbered.id ? given.levels[numbered.id - 1] : numbered;
  }

  void make_storages(const Recording& recording, const Fingerprint& given) {
    for (const auto& place : given.storages) {
      storages_.push_back(*place.storage);
      starts_.push_back(place.start);
    }
    for (const Block& block : std::span(recording.blocks).subspan(given.storages.size())) {
      starts_.push_back(block.origin < 0 ? 0 : starts_[block.origin]);
      if (block.batch)
        storages_.push_back(
            Storage::over(storages_[block.origin],
                          Batch{actual(block.batch->level, given), block.batch->stride}));
      else if (block.origin >= 0)
        storages_.push_back(Storage::over(storages_[block.origin], block.reordering));
      else
        storages_.push_back(block.kind == Block::Result ? Storage::allocate(block.bytes)
                                                        : block.held);
    }
  }

  nb::object make_result(const Recording& recording, const Fingerprint& given) {
    for (const auto& made : recording.nodes)
      nodes_.push_back(make_node(made.kind, made.name, made.shape, made.dtype));
    for (const Value& value : recording.values) values_.push_back(make(value, given));
    auto value = [&](int index) { return index < 0 ? nb::object() : values_[index]; };
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const auto& made = recording.nodes[i];
      Node& node = node_in(nodes_[i]);
      node.output = made.output;
      node.rule = value(made.rule);
      node.outputs = made.outputs;
      for (const Level level : made.levels) node.levels.push_back(actual(level, given));
      node.edges.reserve(made.edges.size());
      for (const auto& [source, rule, first, end] : made.edges)
        connect(nodes_[i], {value(source), value(rule), first, end});
      node.saved.reserve(made.saved.size());
      for (const auto& [saved, source, result, block, version] : made.saved)
        node.saved.push_back({value(saved), value(source),
                              version + (block < 0 ? 0 : storages_[block]->version()), result});
    }
    return values_[recording.result];
  }

  nb::object make(const Value& value, const Fingerprint& given) const {
    switch (value.kind) {
      case Value::Constant:
        return value.object;
      case Value::GivenTensor:
        return nb::borrow(given.tensors[value.index]);
      case Value::GivenArray:
        return nb::borrow(given.arrays[value.index]);
      case Value::GivenNode:
        return nb::borrow(given.nodes[value.index]);
      case Value::Node:
        return nodes_[value.index];
      case Value::Array: {
        static const nb::handle type = nb::type<Array>();
        const int64_t offset = (starts_[value.index] + value.offset) / size_of(value.layout.dtype);
        const nb::object array = nb::inst_alloc(type);
        new (nb::inst_ptr<Array>(array)) Array{value.layout, storages_[value.index], offset};
        nb::inst_mark_ready(array);
        return array;
      }
      case Value::Tensor: {
        const nb::object tensor = wrap(values_[value.parts[0]], values_[value.parts[1]]);
        if (value.parts.size() == 2) return tensor;
        mark_as_view(*as_tensor(tensor), *as_tensor(values_[value.parts[2]]));
        as_tensor(tensor)->follows_base = value.follows_base;
        return tensor;
      }
      case Value::Sequence:
        break;
    }
    nb::list items;
    for (const int part : value.parts) items.append(values_[part]);
    auto* type = reinterpret_cast<PyTypeObject*>(value.object.ptr());
    if (type == &PyList_Type) return items;
    PyObject* tuple = PyTuple_Type.tp_new(type, nb::make_tuple(items).ptr(), nullptr);
    if (!tuple) throw nb::python_error();
    return nb::steal(tuple);
  }

  void run_calls(const Recording& recording, const Fingerprint& given) {
    const Trace& trace = recording.trace;
    auto restore = recording.restores.begin();
    SmallVector<Address, 16> addresses;
    for (size_t number = 0;; ++number) {
      for (; restore != recording.restores.end() && restore->call == number; ++restore) {
        const DType dtype = given.storages[restore->storage].dtype;
        const Array whole{{{}, {}, dtype}, storages_[restore->storage]};
        restore_order(whole);
        storages_[restore->memory] = whole.memory();
      }
      if (number == trace.calls.size()) return;
      const Trace::Call& call = trace.calls[number];
      addresses.clear();
      for (const auto& [block, offset] : trace.operands_of(call)) {
        if (block >= 0 && !storages_[block])
          storages_[block] = Storage::allocate(recording.blocks[block].bytes);
        addresses.push_back(block < 0 ? Address{}
                                      : Address{&storages_[block], starts_[block] + offset});
      }
      submit(call.planned, addresses, trace.scalars_of(call), recording.keeps_gil);
      for (const auto& [block, offset] : trace.operands_of(call))
        if (block >= 0 && recording.blocks[block].kind == Block::Temporary &&
            recording.blocks[block].last_call == int(number))
          storages_[block].reset();
    }
  }

  std::vector<std::shared_ptr<Storage>> storages_;
  std::vector<int64_t> starts_;
  std::vector<nb::object> values_, nodes_;
};

}  // namespace

nb::object Recording::replay(const Fingerprint& given) const {
  static Player* spare = nullptr;  // guarded by the GIL, and never released
  struct Borrowed {
    std::unique_ptr<Player> player{spare ? std::exchange(spare, nullptr) : new Player};
    ~Borrowed() {
      player->clear();
      if (!spare) spare = player.release();
    }
  } borrowed;
  return borrowed.player->play(*this, given);
}

nb::object replay(nb::handle function, Arguments arguments, PyObject* keywords) {
  auto call = [&] {
    const size_t positional = arguments.size() - (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    PyObject* result = PyObject_Vectorcall(function.ptr(), arguments.data(), positional, keywords);
    if (!result) throw nb::python_error();
    return nb::steal(result);
  };
  auto take = [&](Fingerprint& print) {
    print.words.push_back(plan_settings() * 256 + int(default_float) * 16 +
                          modes.tangents_only * 8 + is_deferring() * 4 + modes.autocast * 2 +
                          modes.grad);
    print.words.push_back(std::ssize(arguments) << 16 | std::ssize(batching.running) << 1 |
                          batching.in_backward);
    for (const auto& [level, randomness] : batching.running)
      print.add_level(level), print.words.push_back(int(randomness));
    auto add = [&](PyObject* argument) { return print.add(argument); };
    return add(function.ptr()) && std::ranges::all_of(arguments, add) && add(keywords);
  };
  Fingerprint given;
  if (!deferral_enabled || replay_pauses || inspector || observer || !take(given)) return call();

  const uint64_t hash = hash_of(given.words);
  if (const auto found = cache.recordings.find(hash); found != cache.recordings.end()) {
    const auto known = found->second;
    cache.credit += kReplayEarns;
    return known->usable && std::ranges::equal(known->words, given.words) ? known->replay(given)
                                                                          : call();
  }
  if (!cache.is_frequent(hash)) return call();
  const auto recording = std::make_shared<Recording>();
  const nb::object result = recording->record(call, given, take);
  if (!recording->usable) *recording = {};
  cache.add(hash, recording);
  return result;
}

void clear_recordings() { std::exchange(cache, {}); }

int64_t cached_recordings() { return std::ssize(cache.recordings); }

}  // namespace tinydnn::autograd
