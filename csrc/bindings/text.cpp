// Bindings of Word2Vec's sampler.
#include "bindings/bindings.h"
#include "text/windows.h"

namespace tinydnn {

void bind_text(nb::module_& module) {
  using namespace nb::literals;
  using text::Windows;
  nb::class_<Windows>(module, "Windows")
      .def(
          "__init__",
          [](Windows* self, int file, int64_t length, int64_t longest_sentence,
             std::vector<int32_t> words, std::vector<double> keep, const std::vector<double>& noise,
             int64_t batch, int64_t window, int64_t negative, bool shrink, bool pooled) {
            new (self) Windows({file, length, longest_sentence, std::move(words), std::move(keep)},
                               noise, {batch, window, negative, shrink, pooled});
          },
          "file"_a, "length"_a, "longest_sentence"_a, "words"_a, "keep"_a, "noise"_a, "batch"_a,
          "window"_a, "negative"_a, "shrink"_a, "pooled"_a)
      .def("start_epoch", &Windows::start_epoch)
      .def(
          "next",
          [](Windows& windows) {
            const auto batch = windows.next();
            return batch ? std::vector{batch->context, batch->targets, batch->weights,
                                       batch->target_weights}
                         : std::vector<Array>{};
          },
          "The arrays of the next batch; none at the epoch's end.")
      .def("progress", &Windows::progress)
      .def("words_used", &Windows::words_used);
}

}  // namespace tinydnn
