// All computation goes through `launch`, which finds the plan for a kernel call and runs it.
#pragma once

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

// Sees each kernel call of one thread before it runs, and each read of an array from outside.
struct Observer {
  virtual void launched(const Kernel& kernel, const Operands& outputs, const Operands& inputs,
                        const Dims& attributes, const Scalars& scalars) = 0;
  virtual void exposed(const Array& array) = 0;
  virtual ~Observer() = default;
  const int64_t first_new = Storage::count;  // the id of the first storage made while it watches
};
inline thread_local Observer* observer = nullptr;

// Puts a reordered storage's elements in the order that its arrays show, for all of them and for
// good. Call it before reading `x.data()` outside a kernel.
void restore_order(const Array& x);

void check_writable(const char* op, const Array& out);

// The plan that `launch` would run.
using OperandLayouts = SmallVector<const Layout*, 8>;
std::shared_ptr<const Plan> plan_for(const Kernel& kernel, const OperandLayouts& operands,
                                     const Dims& attributes);

// Wraps each long run. The bindings set it, to release the GIL.
inline void (*run_long)(const std::function<void()>&) = [](const auto& run) { run(); };

// While there is one, each call's run goes through it, on every thread.
inline void (*inspector)(const Kernel& kernel, const char* op, const Operands& outputs,
                         const Operands& inputs, const std::function<void()>& run) = nullptr;

// For tests.
int64_t cached_plans();
const std::string& last_plan();

}  // namespace tinydnn
