// The binding of fastText's n-grams.
#include "text/ngrams.h"

#include <nanobind/ndarray.h>

#include "bindings/bindings.h"

namespace tinydnn {
namespace {

template <class T>
nb::object to_numpy(std::vector<T> values) {
  using Values = std::vector<T>;
  auto* held = new Values(std::move(values));
  const nb::capsule owner(held, [](void* held) noexcept { delete static_cast<Values*>(held); });
  return nb::ndarray<nb::numpy, T>(held->data(), {held->size()}, owner).cast();
}

}  // namespace

void bind_ngrams(nb::module_& module) {
  using Lengths = nb::ndarray<const int64_t, nb::c_contig, nb::device::cpu>;
  module.def(
      "ngram_buckets",
      [](nb::bytes words, const Lengths& lengths, int64_t min_n, int64_t max_n, int32_t bucket) {
        auto found = text::ngram_buckets({words.c_str(), words.size()},
                                         {lengths.data(), lengths.size()}, min_n, max_n, bucket);
        return std::pair(to_numpy(std::move(found.offsets)), to_numpy(std::move(found.buckets)));
      },
      nb::sig("def ngram_buckets(words: bytes, lengths: object, min_n: int, max_n: int, "
              "bucket: int, /) -> tuple[typing.Any, typing.Any]"));
}

}  // namespace tinydnn
