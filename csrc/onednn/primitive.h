// Turning a oneDNN primitive descriptor into a Plan.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "core/plan.h"

namespace tinydnn::onednn {

const dnnl::engine& engine();
dnnl::memory::desc describe(const Layout& layout);
// Every primitive starts from these. In oneDNN's default scratchpad mode, running a primitive on
// a thread other than its creator can crash.
dnnl::primitive_attr attributes();

struct Argument {
  int name;                   // DNNL_ARG_...
  int operand;                // its place in the plan's data
  dnnl::memory::desc desc{};  // only where the primitive descriptor cannot be asked for it
};

// Nothing if oneDNN has no implementation, or only a slow reference one.
std::optional<Plan> primitive(int threads, const std::vector<Argument>& arguments,
                              const std::function<dnnl::primitive_desc_base()>& make);

}  // namespace tinydnn::onednn
