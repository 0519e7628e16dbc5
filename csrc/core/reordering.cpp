// Translating views between the order that a storage shows and the order that it has.
#include "core/reordering.h"

namespace tinydnn {

std::optional<Reordering> Reordering::between(const Layout& shown, const Layout& actual) {
  if (shown.numel() == 0 || shown.same_strides(actual)) return std::nullopt;
  const Layouts both = simplified({shown, actual});
  return Reordering{both[0].shape, both[0].strides, both[1].strides};
}

std::optional<Reordering::Place> Reordering::translate(const Layout& view, int64_t offset) const {
  Place place{view, 0};
  if (view.numel() == 0) return place;
  // The view's last index along each of the storage's axes, starting from its first.
  Dims last;
  for (int axis = 0; axis < shape.size(); ++axis) {
    last.push_back(offset / shown[axis] % shape[axis]);
    place.offset += last[axis] * actual[axis];
  }
  // Each axis of the view must move along one axis of the storage, and stay within it.
  for (int i = 0; i < view.rank(); ++i) {
    const int64_t stride = view.strides[i];
    if (view.shape[i] == 1 || stride == 0) continue;
    int axis = 0;
    while (shown[axis] > stride) ++axis;
    const int64_t step = stride / shown[axis];
    last[axis] += step * (view.shape[i] - 1);
    if (stride % shown[axis] || last[axis] >= shape[axis]) return std::nullopt;
    place.layout.strides[i] = step * actual[axis];
  }
  return place;
}

}  // namespace tinydnn
