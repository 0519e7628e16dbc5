// Bindings of deferred kernels: compiled functions' regions, and the segments that they compile.
#include "autograd/region.h"

#include "bindings/bindings.h"

namespace tinydnn {
namespace {

using namespace nb::literals;

struct CacheHandle {
  std::shared_ptr<SegmentCache> cache = std::make_shared<SegmentCache>();
};

nb::typed<nb::list, nb::any> calls_of(const Candidate& segment) {
  nb::list calls;
  for (const Trace::Call& call : segment.calls) {
    const Planned& planned = *call.planned;
    nb::list operands;
    for (int i = 0; const auto& [block, offset] : segment.operands_of(call)) {
      const auto& x = planned.operands[i++];
      operands.append(
          x ? nb::make_tuple(block, offset / size_of(x->dtype), x->shape, x->strides, x->dtype)
            : nb::object(nb::none()));
    }
    calls.append(nb::make_tuple(planned.kernel.name, planned.op, operands, planned.outputs,
                                decode_attributes(planned.kernel, planned.attributes),
                                call.first_scalar, call.scalar_count));
  }
  return calls;
}

nb::typed<nb::list, std::pair<std::string, int64_t>> blocks_of(const Candidate& segment) {
  static const char* const kinds[] = {"temporary", "result", "input", "held", "constant"};
  nb::list blocks;
  for (const auto& [kind, bytes] : segment.blocks)
    blocks.append(nb::make_tuple(kinds[int(kind)], bytes));
  return blocks;
}

}  // namespace

void bind_region(nb::module_& module) {
  nb::class_<Candidate>(module, "Segment")
      .def("blocks", &blocks_of, "The kind and the bytes of each.")
      .def("calls", &calls_of,
           "Each is (kernel, op, operands, outputs, attributes, first scalar, scalars), where an "
           "operand is None or (block, offset, shape, strides, dtype).");
  nb::class_<CacheHandle>(module, "SegmentCache")
      .def("__init__",
           [](CacheHandle* self, bool check) { (new (self) CacheHandle)->cache->check = check; })
      .def("programs", [](const CacheHandle& self) { return self.cache->programs(); })
      .def(
          "call",
          [](const CacheHandle& self, nb::handle function,
             nb::typed<nb::tuple, nb::any, nb::ellipsis> arguments,
             nb::typed<nb::dict, nb::str, nb::any> keywords, nb::handle on_read) {
            return nb::steal<nb::any>(
                autograd::call_in_region(self.cache, function, arguments, keywords, on_read)
                    .release());
          },
          "function"_a, "arguments"_a, "keywords"_a, "on_read"_a.none());
  module
      .def("set_segment_compiler",
           [](nb::object compile) { autograd::python.compile_segment = compile.release(); })
      .def("set_impatient", [](bool on) { return std::exchange(SegmentCache::impatient, on); })
      .def("set_deferring", [](bool on) { return flush(), std::exchange(deferral_enabled, on); })
      .def("is_deferring", &is_deferring)
      .def("flush", &flush_all)
      .def("flush_if_checking", [] {
        if (region.cache && region.cache->check) flush();
      });
}

}  // namespace tinydnn
