// Bindings for `capture`: watching a step's kernel calls, and running their program on tensors.
#include "autograd/region.h"
#include "bindings/bindings.h"
#include "core/batching.h"

namespace tinydnn {
namespace {

using namespace nb::literals;

// Passes what it sees to the methods `launched` and `exposed` of a Python object.
struct PythonObserver : Observer {
  nb::object target;

  void launched(const std::shared_ptr<const Planned>& planned, const Operands& outputs,
                const Operands& inputs, const Scalars& scalars) override {
    target.attr("launched")(planned->kernel.name, planned->op, copies(outputs), copies(inputs),
                            decode_attributes(planned->kernel, planned->attributes),
                            std::vector(scalars.begin(), scalars.end()));
  }
  void exposed(const Array& array) override { target.attr("exposed")(Array(array)); }
};

nb::object observe(nb::object target, nb::callable function) {
  flush();
  PythonObserver watching;
  watching.target = target;
  watching.needs_plain_order = true;
  const autograd::Suspended suspended;
  const Observing scope(target.is_none() ? nullptr : &watching);
  return function();
}

// What a recording may know of an array's memory, without keeping it alive.
struct Memory {
  int64_t id, bytes;
  bool borrowed;
  std::optional<Reordering> reordering;
  std::weak_ptr<Storage> memory, storage;

  explicit Memory(const Array& x)
      : id(x.memory()->id),
        bytes(x.memory()->bytes),
        borrowed(x.memory()->owner),
        memory(x.memory()),
        storage(x.storage) {
    if (const Storage* found = x.storage->reordered()) reordering = *found->reordering;
  }
};

Array array_of(nb::handle tensor) {
  return nb::cast<Array>(autograd::array_of(*autograd::as_tensor(tensor)));
}

int64_t settings() {
  const bool grad = autograd::modes.grad, autocast = autograd::modes.autocast;
  return plan_settings() * 32 + int(default_float) * 4 + autocast * 2 + grad;
}

std::optional<nb::bytes> describe(nb::tuple arguments) {
  SmallVector<int64_t, 64> words{settings()};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const nb::handle tensor = arguments[i];
    if (!tensor.type().is(autograd::python.tensor_type) || !autograd::node_of(tensor).is_none())
      return std::nullopt;
    for (size_t other = 0; other < i; ++other)
      if (tensor.is(arguments[other])) return std::nullopt;
    const Array x = array_of(tensor);
    words.push_back(x.rank() * kDTypes + int(x.dtype));
    words.append(x.shape);
    words.append(x.strides);
  }
  return nb::bytes(words.begin(), words.size() * sizeof(int64_t));
}

// The dense tensors that are over one of the memories, or have one of the tags. No other thread may
// run while the list of all objects lives: a tuple that it is building could not then be resized.
nb::typed<nb::list, nb::any> tensors_over(const std::vector<int64_t>& memories,
                                          const std::vector<int64_t>& tags) {
  nb::list found;
  const auto objects =
      nb::steal<nb::list>(nb::module_::import_("gc").attr("get_objects")().release());
  for (const nb::handle object : objects) {
    const auto* tensor = autograd::as_tensor(object);
    if (!tensor || !tensor->array) continue;
    const Array& x = *nb::inst_ptr<Array>(tensor->array);
    if (std::ranges::count(memories, x.memory()->id) || std::ranges::count(tags, x.tag))
      found.append(object);
  }
  return found;
}

// A program, and where each of its blocks comes from.
struct Captured {
  struct Block {
    enum Kind { Input, Held, Fresh } kind;
    bool written;
    int64_t bytes = 0;
    std::optional<Reordering> reordering{};
    std::weak_ptr<Storage> memory{};
  };
  // A tensor that held some of the memory when the step was recorded.
  struct Watched {
    nb::weakref tensor;
    int64_t storage, offset;
    Layout layout;
    bool tracked;

    bool is_unchanged() const {
      const nb::object object = tensor();
      if (object.is_none()) return true;
      const auto& now = *autograd::as_tensor(object);
      const Array& x = *nb::inst_ptr<Array>(now.array);
      return x.storage->id == storage && x.offset == offset && x.shape == layout.shape &&
             x.strides == layout.strides && (now.node != Py_None) == tracked;
    }
  };
  std::shared_ptr<Program> program;
  std::vector<Watched> watched{};
  std::vector<Block> blocks{};  // the inputs first
  std::vector<std::weak_ptr<Storage>> versioned{};
  std::vector<Program::Place> results{};

  bool is_stale() const {
    return std::ranges::any_of(blocks, [](const Block& block) {
      return block.kind == Block::Held && block.memory.expired();
    });
  }

  // The calls were reordered and fused on the understanding that blocks are apart.
  bool shares_written_memory(const std::vector<Array>& arrays) const {
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (blocks[i].kind != Block::Input && !arrays[i].storage->is_shared()) continue;
      for (size_t j = 0; j < blocks.size(); ++j)
        if (i != j && (blocks[i].written || blocks[j].written) && arrays[i].overlaps(arrays[j]))
          return true;
    }
    return false;
  }

  Array array_for(const Block& block, nb::handle input) const {
    if (block.kind == Block::Input) return array_of(input);
    auto storage = block.kind == Block::Held ? block.memory.lock() : Storage::allocate(block.bytes);
    if (!storage) fail("capture", "another thread has replaced a tensor that the step uses");
    return {{{storage->bytes}, {1}, DType::UInt8}, storage};
  }

  std::optional<nb::list> run(nb::sequence inputs, const std::vector<double>& numbers) const {
    const nb::tuple tensors(inputs);
    std::vector<Array> arrays;
    arrays.reserve(blocks.size());
    for (size_t i = 0; i < blocks.size(); ++i)
      arrays.push_back(array_for(blocks[i], i < tensors.size() ? tensors[i] : nb::handle()));
    for (const Array& array : arrays) restore_order(array);
    for (size_t i = 0; i < blocks.size(); ++i) settle(*arrays[i].memory(), blocks[i].written);
    if (program->is_running() || shares_written_memory(arrays)) return std::nullopt;

    SmallVector<std::byte*, 64> addresses;
    SmallVector<Stamp, 64> stamps;
    for (size_t i = 0; i < blocks.size(); ++i) {
      Storage& memory = *arrays[i].memory();
      if (blocks[i].written) check_writable("capture", arrays[i]);
      // Nobody counts NumPy's writes, so its memory is taken to have changed.
      memory.writes += blocks[i].written || memory.is_shared();
      arrays[i].storage->version() += blocks[i].written && blocks[i].kind != Block::Held;
      addresses.push_back(arrays[i].data());
      stamps.push_back(Stamp::of(memory, 0));
      if (blocks[i].reordering)
        arrays[i].storage = Storage::over(arrays[i].storage, blocks[i].reordering);
    }
    for (const auto& weak : versioned)
      if (const auto storage = weak.lock()) ++storage->version();
    program->run(addresses, numbers.data(), stamps);
    nb::list made;
    for (const auto& [block, offset, layout] : results)
      made.append(autograd::wrap(nb::cast(arrays[block].viewed(layout, offset))));
    return made;
  }
};

}  // namespace

void bind_capture(nb::module_& module) {
  using Block = Captured::Block;
  nb::class_<Memory>(module, "Memory")
      .def(nb::init<const Array&>())
      .def_ro("id", &Memory::id)
      .def_ro("size", &Memory::bytes)
      .def_ro("borrowed", &Memory::borrowed)
      .def("is_alive", [](const Memory& self) { return !self.memory.expired(); })
      .def("contents", [](const Memory& self) {
        const auto memory = self.memory.lock();
        return memory ? nb::bytes(memory->data, memory->bytes) : nb::bytes();
      });
  nb::class_<Captured>(module, "Captured")
      .def("__init__",
           [](Captured* self, const autograd::ProgramHandle& handle) {
             new (self) Captured{handle.program};
           })
      .def("add_input",
           [](Captured& self, bool written) { self.blocks.push_back({Block::Input, written}); })
      .def("add_held",
           [](Captured& self, const Memory& held, bool written) {
             self.blocks.push_back({Block::Held, written, 0, {}, held.memory});
           })
      .def("add_fresh",
           [](Captured& self, const Memory& like) {
             self.blocks.push_back({Block::Fresh, true, like.bytes, like.reordering});
           })
      .def("add_version",
           [](Captured& self, const Memory& of) { self.versioned.push_back(of.storage); })
      .def("add_result",
           [](Captured& self, Program::Place place) { self.results.push_back(place); })
      .def("watch",
           [](Captured& self, nb::handle tensor) {
             const Array x = array_of(tensor);
             self.watched.push_back({nb::weakref(tensor), x.storage->id, x.offset, x,
                                     autograd::as_tensor(tensor)->node != Py_None});
           })
      .def(
          "is_unchanged",
          [](const Captured& self) {
            return std::ranges::all_of(self.watched, &Captured::Watched::is_unchanged);
          },
          "Whether no watched tensor has been given other memory, frozen or unfrozen.")
      .def("is_stale", &Captured::is_stale, "Whether a tensor that it uses is gone.")
      .def("run", &Captured::run,
           nb::sig("def run(self, inputs: Sequence[object], numbers: Sequence[float], /) "
                   "-> list[typing.Any] | None"),
           "The results, or None if it cannot run now.");
  module
      .def("observe", &observe, "observer"_a.none(), "function"_a,
           nb::sig("def observe(observer: object, function: collections.abc.Callable[[], "
                   "typing.Any]) -> typing.Any"))
      .def("tensors_over", &tensors_over)
      .def("may_replay",
           [] {
             return deferral_enabled && !inspector && !observer && !batching.is_on() &&
                    !autograd::modes.new_nodes;
           })
      .def("storages_made", [] { return Storage::count; })
      .def("storage_id", [](const Array& x) { return x.storage->id; })
      .def("tag_of", [](const Array& x) { return x.tag; })
      .def("tagged", [](Array x, int64_t tag) { return x.tag = tag, x; })
      .def("settings", &settings,
           "A number that changes with each mode and setting that a recording depends on.")
      .def("describe", &describe,
           nb::sig("def describe(arguments: tuple[object, ...], /) -> bytes | None"),
           "The settings and the layouts, if the arguments are distinct tensors off the tape.");
}

}  // namespace tinydnn
