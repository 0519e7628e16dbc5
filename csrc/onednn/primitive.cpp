// Creating and running primitives.
#include "onednn/primitive.h"

#include <atomic>

#include "core/cpu.h"
#include "core/threads.h"
#include "core/timeline.h"
#include "onednn/planners.h"

namespace tinydnn::onednn {
namespace {

class Runner {
 public:
  Runner(const dnnl::primitive_desc_base& pd, std::vector<Argument> arguments, int threads)
      : primitive_(pd.get()),
        arguments_(std::move(arguments)),
        scratch_bytes_(int64_t(pd.scratchpad_desc().get_size())),
        threads_(threads) {
    if (scratch_bytes_) arguments_.push_back({DNNL_ARG_SCRATCHPAD, -1, pd.scratchpad_desc()});
    handles_ = make_handles();
  }

  void run(Data data) {
    // Memory objects are slow to make but hold addresses, so only one thread gets the kept ones.
    if (busy_.exchange(true, std::memory_order_acquire)) return execute(make_handles(), data);
    execute(handles_, data);
    busy_.store(false, std::memory_order_release);
  }

 private:
  struct Handles {
    std::vector<dnnl::memory> memories;
    std::vector<dnnl_exec_arg_t> arguments;
  };

  Handles make_handles() const {
    Handles handles;
    for (const Argument& argument : arguments_) {
      handles.memories.emplace_back(argument.desc, engine(), nullptr);
      handles.arguments.push_back({argument.name, handles.memories.back().get()});
    }
    return handles;
  }

  void execute(const Handles& handles, Data data) const {
    thread_local const dnnl::stream stream(engine());
    const Buffer scratch = scratch_bytes_ ? Buffer(scratch_bytes_) : Buffer();
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const int operand = arguments_[i].operand;
      handles.memories[i].set_data_handle(operand < 0 ? scratch.data() : data[operand]);
    }
    const TeamSize team(threads_);
    prepare_for_signals(threads_);
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream.get(), int(handles.arguments.size()),
                               handles.arguments.data()),
        "oneDNN could not run a primitive");
  }

  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  int64_t scratch_bytes_;
  int threads_;
  Handles handles_;
  std::atomic<bool> busy_ = false;
};

// An operand that the primitive wants in a layout of its own, such as blocked weights.
struct Packing {
  int operand;
  Access access;
  int64_t bytes;
  std::shared_ptr<Runner> reorder;  // null if the layouts agree
};

Packing packing(const Argument& argument, const dnnl::memory::desc& wanted, bool differs,
                int threads) {
  Packing result{argument.operand, argument.access, int64_t(wanted.get_size()), nullptr};
  if (!differs) return result;
  const bool read = argument.access == Access::Read;
  const auto &from = read ? argument.desc : wanted, &to = read ? wanted : argument.desc;
  threads = std::min(threads, threads_for(result.bytes / 2));
  const TeamSize team(threads);
  result.reorder = std::make_shared<Runner>(
      dnnl::reorder::primitive_desc(engine(), from, engine(), to, attributes()),
      std::vector<Argument>{{DNNL_ARG_TO, !read, to}, {DNNL_ARG_FROM, read, from}}, threads);
  return result;
}

Plan::Run packed(Plan::Run run, Packing packing, const std::vector<Argument>& arguments) {
  const int count = 1 + std::ranges::max(arguments, {}, &Argument::operand).operand;
  return [=](Data data, Context context) {
    auto reorder = [&](Data pair) {
      static const std::string implementation = "onednn:reorder";
      const Span span(Activity::Reorder, "reorder", implementation);
      packing.reorder->run(pair);
    };
    const bool read = packing.access == Access::Read;
    Kept own, *kept = context.kept;
    Kept& copy = read && kept && kept->operand == packing.operand ? *kept : own;
    SmallVector<std::byte*, 8> operands(data, data + count);
    if (packing.reorder && !copy.buffer.data()) copy.buffer = Buffer(packing.bytes);
    if (packing.reorder) operands[packing.operand] = copy.buffer.data();
    std::byte* pair[] = {operands[packing.operand], data[packing.operand]};
    if (packing.access == Access::AddTo) std::memset(pair[0], 0, packing.bytes);
    if (packing.reorder && read && !copy.valid) reorder(pair);
    copy.valid = true;
    run(operands.begin(), context);
    if (packing.reorder && !read) reorder(pair);
  };
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine& cpu = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::memory::desc describe(const Layout& layout) {
  using Type = dnnl::memory::data_type;
  return {{layout.shape.begin(), layout.shape.end()},
          layout.dtype == DType::BFloat16 ? Type::bf16 : Type::f32,
          dnnl::memory::dims(layout.strides.begin(), layout.strides.end())};
}

dnnl::memory::desc describe(const Call& call, int operand) {
  return call.present[operand] ? describe(call.operands[operand]) : dnnl::memory::desc();
}

dnnl::memory::desc describe(const Call& call, std::string_view operand) {
  return describe(call, call.index(operand));
}

std::vector<Argument> arguments_of(const Call& call, std::initializer_list<int> names,
                                   int outputs) {
  std::vector<Argument> result;
  for (int i = 0; int name : names) {
    if (call.present[i] && name != DNNL_ARG_WORKSPACE)
      result.push_back({name, i, describe(call, i), i < outputs ? Access::Write : Access::Read});
    else if (call.present[i])
      result.push_back({name, i});
    ++i;
  }
  return result;
}

dnnl::primitive_attr attributes() {
  // ONEDNN_DEFAULT_FPMATH_MODE would let float32 products round their inputs to bf16. An attribute
  // cannot forbid that, since it does not reach the convolution inside a deconvolution.
  dnnl::set_default_fpmath_mode(dnnl::fpmath_mode::strict);
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return result;
}

std::optional<Plan> primitive(int threads, std::vector<Argument> arguments,
                              const std::function<dnnl::primitive_desc_base()>& make,
                              const std::function<bool(std::string_view)>& is_faulty) {
  if (!onednn_available()) return std::nullopt;
  const TeamSize team(threads);  // a primitive is tuned to the team that it is created under
  try {
    const dnnl::primitive_desc_base pd = make();
    while (is_unproven(pd.impl_info_str()) || (is_faulty && is_faulty(pd.impl_info_str())))
      if (dnnl_primitive_desc_next_impl(pd.get()) != dnnl_success) return std::nullopt;
    const std::string implementation = pd.impl_info_str();
    // The recurrent primitives call their fast implementation `ref` too.
    if (contains(implementation, "ref") && pd.get_kind() != dnnl::primitive::kind::rnn)
      return std::nullopt;
    std::vector<Packing> packings;
    for (Argument& argument : arguments) {
      const auto wanted = pd.query_md(dnnl::query::exec_arg_md, argument.name);
      if (wanted.is_zero()) continue;
      const bool differs = !argument.desc.is_zero() && argument.desc != wanted;
      if (differs || argument.access == Access::AddTo)
        packings.push_back(packing(argument, wanted, differs, threads));
      argument.desc = wanted;
    }
    auto runner = std::make_shared<Runner>(pd, arguments, threads);
    Plan plan{"onednn:" + implementation, [runner](Data data, const double*) { runner->run(data); },
              int64_t(pd.workspace_desc().get_size()), Backend::Onednn};
    for (const Packing& each : packings) plan.run = packed(plan.run, each, arguments);
    return plan;
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
}

std::optional<Plan> unless_refused(const std::function<std::optional<Plan>()>& plan) {
  try {
    return plan();
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
}

std::optional<std::string> version() {
  const dnnl::version_t* v = dnnl::version();
  return std::to_string(v->major) + "." + std::to_string(v->minor) + "." + std::to_string(v->patch);
}

}  // namespace tinydnn::onednn
