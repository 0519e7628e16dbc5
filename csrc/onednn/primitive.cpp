// Creating and running primitives.
#include "onednn/primitive.h"

#include <atomic>

#include "core/cpu.h"
#include "core/threads.h"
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
    for (Argument& argument : arguments_)
      if (argument.desc.is_zero())
        argument.desc = pd.query_md(dnnl::query::exec_arg_md, argument.name);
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

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return result;
}

std::optional<Plan> primitive(int threads, const std::vector<Argument>& arguments,
                              const std::function<dnnl::primitive_desc_base()>& make) {
  const TeamSize team(threads);  // a primitive is tuned to the team that it is created under
  try {
    const dnnl::primitive_desc_base pd = make();
    const std::string implementation = pd.impl_info_str();
    if (implementation.find("ref") != std::string::npos) return std::nullopt;
    return Plan{"onednn:" + implementation,
                [runner = std::make_shared<Runner>(pd, arguments, threads)](
                    Data data, const double*) { runner->run(data); }};
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
}

bool takes(DType dtype) {
  return onednn_enabled() && (dtype == DType::Float32 || dtype == DType::BFloat16);
}

DType working_type(DType dtype) {
  return dtype == DType::BFloat16 && isa() < Isa::Avx512Bf16 ? DType::Float32 : dtype;
}

std::string version() {
  const dnnl::version_t* v = dnnl::version();
  return std::to_string(v->major) + "." + std::to_string(v->minor) + "." + std::to_string(v->patch);
}

}  // namespace tinydnn::onednn
