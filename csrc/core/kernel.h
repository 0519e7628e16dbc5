// A kernel's declaration: its operands, attributes and effects, and the function that plans it.
#pragma once

#include <span>
#include <string_view>

#include "core/attributes.h"
#include "core/plan.h"

namespace tinydnn {

// The layout and dtype in which a layer's primitive needs an operand. Others are copied to suit.
enum class Form {
  Any,        // the planner decides
  Image,      // channels-last
  Plain,      // contiguous
  Float32,    // contiguous, and float32 even in a bfloat16 layer
  Workspace,  // bytes that a forward primitive leaves for its backward one
};

// One declared operand. "bias?" is optional, and "indices..." stands for all the remaining outputs
// or inputs.
struct Slot {
  Slot(const char* declaration, Form form = Form::Any);

  std::string name;
  Form form;
  bool optional, variadic;
};

struct Signature {
  const char* name;
  std::vector<Slot> outputs, inputs;
  // What a call does besides computing its outputs from its inputs.
  bool reads_outputs = false;  // it depends on their old values, or leaves some of them in place
  bool has_effects = false;    // it may raise, or communicate with other processes
  bool calls_python = false;   // so it is never deferred
  // For vmap: its inputs broadcast to its one result, or its second output is a generator.
  bool broadcasts = false, draws = false;
  // The input from which a plan may derive something to keep between runs. See `Kept`.
  const char* keeps = nullptr;

  // An operand's position among all of them, outputs first.
  int index(std::string_view operand) const;
};

// All that a plan may depend on, besides the attributes, the thread count and the oneDNN switch.
struct Problem {
  const Signature* signature;
  Layouts operands;  // outputs first
  std::vector<bool> present;

  int index(std::string_view name) const { return signature->index(name); }
  bool has(std::string_view name) const { return present[index(name)]; }
  const Layout& operator[](std::string_view name) const { return operands[index(name)]; }
  Layout& operator[](std::string_view name) { return operands[index(name)]; }
  // The operands of a variadic input.
  std::span<const Layout> all(std::string_view name) const {
    return std::span(operands).subspan(index(name));
  }
};

// Kernels are constants that last as long as the process, each with a name of its own.
struct Kernel : Signature {
  Kernel(Signature signature, Plan (*plan)(const Problem&));
  Kernel(const Kernel&) = delete;
  static const std::vector<const Kernel*>& all();
  static const Kernel& named(std::string_view name);

  // The name under which errors and the profiler show a call, where one kernel serves several ops.
  const char* op(const Dims& words) const { return label ? label(words) : name; }

  // Whether a call has to run even if nothing uses its results.
  bool must_run(const Dims& words) const { return has_effects || (may_raise && may_raise(words)); }

  Field attributes = field_of(name, NoAttributes{});
  std::function<Plan(const Problem&, const Dims& words)> plan;
  const char* (*label)(const Dims& words) = nullptr;
  bool (*may_raise)(const Dims& words) = nullptr;
};

// A kernel that has attributes. They may have the methods `label`, which names a call, and
// `may_raise`, for a kernel that raises only with some attributes.
template <class Attributes>
struct KernelWith : Kernel {
  KernelWith(Signature signature, Plan (*planner)(const Problem&, const Attributes&))
      : Kernel(std::move(signature), nullptr) {
    attributes = field_of(name, Attributes{});
    plan = [planner](const Problem& problem, const Dims& words) {
      return planner(problem, decode<Attributes>(words));
    };
    if constexpr (requires(Attributes values) { values.label(); })
      label = [](const Dims& words) { return decode<Attributes>(words).label(); };
    if constexpr (requires(Attributes values) { values.may_raise(); })
      may_raise = [](const Dims& words) { return decode<Attributes>(words).may_raise(); };
  }
};

}  // namespace tinydnn
