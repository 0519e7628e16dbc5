// All computation goes through `launch`, which finds the plan for a kernel call and runs it.
#pragma once

#include <utility>

#include "core/array.h"
#include "core/kernel.h"

namespace tinydnn {

using Operands = SmallVector<const Array*, 6>;
using Scalars = SmallVector<double, 8>;

// Runs `kernel`, whose caller has checked the arguments. `outputs` are written, and may be read.
// `attributes` select the plan. `scalars` do not, so a changing learning rate makes no new plan.
// The caller holds the GIL, which guards the cache.
// False if the kernel declines the problem, which only oneDNN's layers do.
bool launch(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
            const Dims& attributes = {}, const Scalars& scalars = {});

template <class Attributes>
bool launch(const KernelWith<Attributes>& kernel, const Operands& outputs, const Operands& inputs,
            std::type_identity_t<Attributes> attributes, const Scalars& scalars = {}) {
  const Kernel& untyped = kernel;
  return launch(untyped, outputs, inputs, encode(std::move(attributes)), scalars);
}

// Calls that touch fewer elements end sooner than another thread could use the GIL.
constexpr int64_t kLongRun = 1 << 17;

// A kernel's problem together with its plan: a call that lacks only addresses and scalars.
struct Planned {
  const Kernel& kernel;
  Dims attributes;
  std::vector<std::optional<Layout>> operands;
  int outputs;  // how many of the operands, from the first on, are written
  Plan plan{};
  const char* op = nullptr;
  int64_t id = 0;        // no other has the same
  int64_t elements = 0;  // of its largest operand
  bool must_run = false, yields_integers = true;

  void run(Data data, const double* scalars, bool keep_gil = false) const;
};

// Where an operand's first element lies.
struct Address {
  const std::shared_ptr<Storage>* memory = nullptr;  // null if the operand is absent
  int64_t offset = 0;                                // in bytes

  const Storage* storage() const { return memory ? memory->get() : nullptr; }
  std::byte* data() const { return memory ? (*memory)->data + offset : nullptr; }
};

// The second half of `launch`: runs the call now, or defers it.
void submit(const std::shared_ptr<const Planned>& planned, std::span<const Address> operands,
            std::span<const double> scalars, bool keep_gil = false);

// Sees each kernel call of one thread before it runs, and each read of an array from outside.
struct Observer {
  virtual void launched(const std::shared_ptr<const Planned>& planned, const Operands& outputs,
                        const Operands& inputs, const Scalars& scalars) = 0;
  virtual void exposed(const Array& array) = 0;
  // The order of memory that is older than the observer has been restored, in a new storage.
  virtual void restored(const Storage&, const Storage&) {}
  virtual ~Observer() = default;
  const int64_t first_new = Storage::count;  // the id of the first storage made while it watches
  bool needs_plain_order = false;            // whether older memory is restored before it is used
};
inline thread_local Observer* observer = nullptr;

// Sets this thread's observer for the length of a scope.
struct Observing {
  explicit Observing(Observer* wanted) : before(std::exchange(observer, wanted)) {}
  Observing(const Observing&) = delete;
  ~Observing() { observer = before; }
  Observer* before;
};

// Call this before using `x.data()` outside a kernel, to read the elements or also to write them.
void expose(const Array& x, bool write);

// Puts a reordered storage's elements in the order that its arrays show, for all of them and for
// good.
void restore_order(const Array& x);

void check_writable(const char* op, const Array& out);

// The plan that `launch` would run.
using OperandLayouts = SmallVector<const Layout*, 8>;
std::shared_ptr<const Planned> plan_for(const Kernel& kernel, const OperandLayouts& operands,
                                        int outputs, const Dims& attributes);
// A number that changes with each setting that plans depend on, such as the thread count.
int64_t plan_settings();
// How many plans have left the cache to make room for others.
int64_t evicted_plans();

// Wraps each long run. The bindings set it, to release the GIL.
inline void (*run_long)(const std::function<void()>&) = [](const auto& run) { run(); };

// While there is one, each call's run goes through it, on every thread.
inline void (*inspector)(const Kernel& kernel, const char* op, const Operands& outputs,
                         const Operands& inputs, const std::function<void()>& run) = nullptr;

// For tests.
int64_t cached_plans();
const std::string& last_plan();

}  // namespace tinydnn
