// How a storage's elements really lie, when its arrays show another order.
//
// oneDNN is fastest on channels-last images, but programs expect PyTorch's strides. So an array's
// layout is always PyTorch's, and only its storage knows that the elements were reordered.
#pragma once

#include <optional>

#include "core/layout.h"

namespace tinydnn {

struct Reordering {
  // The storage as one dense array, with the fewest axes. The first axis is the outermost as shown.
  Dims shape, shown, actual;

  // From two dense layouts of one shape. Nothing if they agree.
  static std::optional<Reordering> between(const Layout& shown, const Layout& actual);

  struct Place {
    Layout layout;
    int64_t offset;
  };
  // Where a view's elements really lie. Nothing if no strides can say so, as when the view merges
  // axes that lie apart.
  std::optional<Place> translate(const Layout& view, int64_t offset) const;
};

}  // namespace tinydnn
