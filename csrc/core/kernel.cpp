// The registry of kernels, and finding operands by name.
#include "core/kernel.h"

#include "core/error.h"

namespace tinydnn {
namespace {

std::vector<const Kernel*>& registry() {
  static std::vector<const Kernel*> kernels;
  return kernels;
}

}  // namespace

Slot::Slot(const char* declaration, Form form)
    : name(declaration),
      form(form),
      optional(name.ends_with('?')),
      variadic(name.ends_with("...")) {
  name.erase(name.find_last_not_of("?.") + 1);
}

int Signature::index(std::string_view operand) const {
  int position = 0;
  for (const auto* side : {&outputs, &inputs})
    for (const Slot& slot : *side) {
      if (slot.name == operand) return position;
      if (slot.variadic) fail(name, "operands after a variadic one have no fixed position");
      ++position;
    }
  fail(name, "it has no operand called ", operand);
}

Kernel::Kernel(Signature signature, Plan (*planner)(const Problem&))
    : Signature(std::move(signature)),
      plan([planner](const Problem& problem, const Dims&) { return planner(problem); }) {
  registry().push_back(this);
}

const std::vector<const Kernel*>& Kernel::all() { return registry(); }

const Kernel& Kernel::named(std::string_view name) {
  for (const Kernel* kernel : all())
    if (kernel->name == name) return *kernel;
  fail("kernel", "there is none called ", name);
}

}  // namespace tinydnn
