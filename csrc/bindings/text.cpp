// Bindings of Word2Vec's sampler.
#include "bindings/bindings.h"
#include "core/launch.h"
#include "text/windows.h"

namespace tinydnn {
namespace {

// The elements of a contiguous array of T.
template <class T>
std::span<const T> elements(const Array& x) {
  expose(x, false);
  return {as<T>(x.data()), size_t(x.numel())};
}

}  // namespace

void bind_text(nb::module_& module) {
  using namespace nb::literals;
  using text::HuffmanTree, text::Windows;
  nb::class_<HuffmanTree>(module, "HuffmanTree")
      .def("__init__",
           [](HuffmanTree* self, const Array& counts) {
             new (self) HuffmanTree(elements<double>(counts));
           })
      .def("depth", &HuffmanTree::depth)
      .def("totals", [](const HuffmanTree& tree, const Array& values) {
        return tree.totals(elements<double>(values));
      });
  nb::class_<Windows>(module, "Windows")
      .def(
          "__init__",
          [](Windows* self, const HuffmanTree* tree, int file, int64_t length,
             int64_t longest_sentence, const Array& words, const Array& keep, const Array& noise,
             const std::vector<Array>& ngrams, int64_t cursors, int64_t span, int64_t sharers,
             int64_t window, int64_t negative, bool shrink, bool cbow) {
            new (self) Windows(
                {file, length, longest_sentence, elements<int64_t>(words), elements<double>(keep)},
                {cursors, span, sharers, window, negative, shrink, cbow}, elements<double>(noise),
                tree,
                ngrams.empty() ? std::nullopt
                               : std::optional<Windows::Ngrams>({ngrams[0], ngrams[1]}));
          },
          "tree"_a.none(), "file"_a, "length"_a, "longest_sentence"_a, "words"_a, "keep"_a,
          "noise"_a, "ngrams"_a, "cursors"_a, "span"_a, "sharers"_a, "window"_a, "negative"_a,
          "shrink"_a, "cbow"_a, nb::keep_alive<1, 2>())
      .def("start_epoch", &Windows::start_epoch)
      .def("next", &Windows::next, "The arrays of the next batch; none at the epoch's end.")
      .def("progress", &Windows::progress)
      .def("words_used", &Windows::words_used);
}

}  // namespace tinydnn
