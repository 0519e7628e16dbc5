// The extension module: errors, the profiler's events and process-wide settings.
#include "bindings/bindings.h"
#include "bindings/sharing.h"
#include "core/cpu.h"
#include "core/launch.h"
#include "core/places.h"
#include "core/queue.h"
#include "core/threads.h"
#include "core/timeline.h"
#include "onednn/planners.h"

namespace {

// The calls that wait were made under the old setting.
template <class Value>
auto after_flush(void (*set)(Value)) {
  return [set](Value value) { tinydnn::flush(), set(value); };
}

}  // namespace

NB_MODULE(_core, module) {
  using namespace tinydnn;
  module.doc() = "Arrays and kernels. Private: use tinydnn.Tensor.";
  // Tensors that a program still holds at exit are no leak.
  nb::set_leak_warnings(false);

  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const NotImplementedError& unsupported) {
      PyErr_SetString(PyExc_NotImplementedError, unsupported.what());
    }
  });

  release_gil_in_long_runs();
  bind_array(module);
  bind_autograd(module);
  bind_join(module);
  bind_numpy(module);
  bind_ngrams(module);
  bind_sharing(module);
  bind_declarations(module);
  bind_kernels(module);
  bind_update(module);
  bind_program(module);
  bind_replay(module);
  bind_region(module);
  bind_capture(module);
  bind_batching(module);
  bind_callback(module);
  bind_text(module);
  bind_sentences(module);
  bind_phrases(module);

  nb::enum_<Activity>(module, "Activity")
      .value("kernel", Activity::Kernel)
      .value("reorder", Activity::Reorder)
      .value("replay", Activity::Replay);
  nb::class_<Event>(module, "Event")
      .def_ro("activity", &Event::activity)
      .def_ro("name", &Event::name)
      .def_ro("implementation", &Event::implementation)
      .def_ro("fused", &Event::fused)
      .def_ro("thread", &Event::thread)
      .def_ro("start", &Event::start)
      .def_ro("end", &Event::end);
  module.def("set_profiling", [](bool on) { return flush(), profiling.exchange(on); })
      .def("take_events", &take_events);

  nb::enum_<Preference>(module, "Preference")
      .value("faster", Preference::Faster)
      .value("onednn", Preference::Onednn)
      .value("loop", Preference::Loop);
  module.def("num_threads", &num_threads)
      .def("set_num_threads", after_flush(set_num_threads))
      .def("has_openmp", &has_openmp)
      .def("openmp_places", &openmp_places)
      .def("move_teams", &move_teams)
      .def("confine", [](int planned, int running) { confinement = {planned, running}; })
      .def("default_float", [] { return default_float; })
      .def("set_default_float",
           [](DType dtype) {
             if (!is_float(dtype)) throw nb::type_error("the default dtype must be floating-point");
             default_float = dtype;
           })
      .def("isa", [] { return name_of(isa()); })
      .def("onednn_version", &onednn::version)
      .def("onednn_available", &onednn_available)
      .def("onednn_enabled", &onednn_enabled)
      .def("set_onednn_enabled", after_flush(set_onednn_enabled))
      .def("layer_kernels_enabled", &layer_kernels_enabled)
      .def("onednn_has_bf16", &native_bf16)
      .def("set_native_bf16", after_flush(set_native_bf16))
      .def("set_preference", after_flush(set_preference))
      .def("release_idle_memory", &release_idle_memory)
      .def("cached_plans", &cached_plans)
      .def("last_plan", &last_plan);
}
