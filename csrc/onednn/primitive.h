// Turning a oneDNN primitive descriptor into a Plan.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "onednn/faults.h"
#include "onednn/layers.h"
#include "onednn/planners.h"

namespace tinydnn::onednn {

const dnnl::engine& engine();
dnnl::memory::desc describe(const Layout& layout);
// An absent operand has an empty descriptor.
dnnl::memory::desc describe(const Call& call, int operand);
dnnl::memory::desc describe(const Call& call, std::string_view operand);
// Every primitive starts from these. In oneDNN's default scratchpad mode, running a primitive on
// a thread other than its creator can crash.
dnnl::primitive_attr attributes();

enum class Access { Read, Write, AddTo };  // what a primitive adds to is zeroed first

struct Argument {
  int name;     // DNNL_ARG_...
  int operand;  // its place in the plan's data
  // How the operand lies, if not as the primitive descriptor says. It is reordered to suit.
  dnnl::memory::desc desc{};
  Access access = Access::Read;
};

// One argument for each present operand, the first `outputs` of them written.
std::vector<Argument> arguments_of(const Call& call, std::initializer_list<int> names, int outputs);

// Attributes that carry out `epilogue` on a result that lies as `result` says. Adds to `arguments`.
dnnl::primitive_attr with_post_ops(const Epilogue& epilogue, const dnnl::memory::desc& result,
                                   std::vector<Argument>& arguments);

// The best implementation whose name `is_faulty` does not reject. Nothing if oneDNN has none, or
// only a slow reference one. A backward primitive's hint must outlive this call, because moving on
// to another implementation reads it again.
std::optional<Plan> primitive(int threads, std::vector<Argument> arguments,
                              const std::function<dnnl::primitive_desc_base()>& make,
                              const std::function<bool(std::string_view)>& is_faulty = {});

}  // namespace tinydnn::onednn
