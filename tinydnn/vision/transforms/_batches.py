"""Running the first steps of a pipeline on a whole batch, with the same result for each image.

Only the classes named here take part, and not their subclasses, which may do anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.vision import transforms as T
from tinydnn.vision.transforms import v2
from tinydnn.vision.transforms._geometry import places_for
from tinydnn.vision.transforms.functional._arguments import pillow_filter
from tinydnn.vision.transforms.functional._geometry import resized_size

# A rule takes a step, (batch, channels, height, width) images, and its random numbers for each.
# The images are a copy, to which it may write.
_Rule = Callable[[Any, Tensor, NDArray[Any]], Tensor]


def _as_one(step: Any, images: Tensor, draws: NDArray[Any]) -> Any:
    return step(images)


def _flip(step: Any, images: Tensor, draws: NDArray[Any]) -> Tensor:
    pixels, chosen = images.numpy(), draws[:, 0] < step.p
    pixels[chosen] = step.transform(tinydnn.from_numpy(pixels[chosen]), {}).numpy()
    return images


def _crop(step: Any, images: Tensor, draws: NDArray[Any]) -> Tensor:
    padded = step._padded(images)
    top, left = (draws * places_for(padded, step.size)).astype(np.intp).T
    windows = sliding_window_view(padded.numpy(), step.size, (2, 3))
    return tinydnn.from_numpy(windows[np.arange(len(images)), :, top, left])


def _resize_by_pillow(step: Any, images: Tensor, draws: NDArray[Any]) -> Tensor:
    old = images.shape[2], images.shape[3]
    if (new := resized_size(*old, step.size, step.max_size)) == old:
        return images
    pixels, how = images.permute(0, 2, 3, 1).squeeze(3).numpy(), pillow_filter(step.interpolation)
    resized = b"".join(Image.fromarray(each).resize(new[::-1], how).tobytes() for each in pixels)
    batch = np.frombuffer(resized, np.uint8).reshape(len(images), *new, -1)
    return tinydnn.from_numpy(batch.transpose(0, 3, 1, 2).copy())


_DRAWS = {T.RandomHorizontalFlip: 1, T.RandomVerticalFlip: 1, T.RandomCrop: 2}
_EITHER: dict[type, _Rule] = {
    T.RandomHorizontalFlip: _flip,
    T.RandomVerticalFlip: _flip,
    T.RandomCrop: _crop,
    T.CenterCrop: _as_one,
    T.Pad: _as_one,
}
_CONVERSIONS: dict[type, _Rule] = {
    **dict.fromkeys([T.ToTensor, v2.ToTensor], lambda step, images, draws: images / 255),
    **dict.fromkeys(
        [T.PILToTensor, v2.PILToTensor, v2.ToImage], lambda step, images, draws: images
    ),
}
_BEFORE_CONVERSION = _EITHER | _CONVERSIONS | {T.Resize: _resize_by_pillow}
_AFTER_CONVERSION = _EITHER | dict.fromkeys(
    [T.Normalize, T.ConvertImageDtype, v2.ToDtype, v2.ToPureTensor], _as_one
)


def _is_untouched(step: Any) -> bool:
    """Whether it has no hooks, and no method of it has been replaced."""
    state = getattr(step, "__dict__", {})
    methods = ("forward", "transform", "make_params", "get_params", "check_inputs")
    return not state.get("_may_have_hooks") and state.keys().isdisjoint(methods)


def _steps(transform: Any) -> Iterator[Any]:
    if type(transform) in (T.Compose, v2.Compose) and _is_untouched(transform):
        for step in transform.transforms:
            yield from _steps(step)
    else:
        yield transform


def transform_batch(transform: Any, pixels: Callable[[], Tensor]) -> Iterator[Any] | None:
    """`transform` of each of a uint8 batch as a PIL image, or None if this would save no time."""
    steps, rules = list(_steps(transform)), list[_Rule]()
    known = _BEFORE_CONVERSION
    for step in steps:
        if type(step) not in known or not _is_untouched(step) or not _is_plain(step):
            break
        rules.append(known[type(step)])
        known = _AFTER_CONVERSION if type(step) in _CONVERSIONS else known
    if known is _BEFORE_CONVERSION:
        return None
    images, counts = pixels(), [_DRAWS.get(type(step), 0) for step in steps[: len(rules)]]
    draws = tinydnn.rand(len(images), sum(counts), dtype=tinydnn.float64).numpy()
    for step, rule, count in zip(steps, rules, counts, strict=False):
        images, draws = rule(step, images, draws[:, :count]), draws[:, count:]
    images = images.contiguous()
    if len(rules) == len(steps):
        return iter(images.unbind())
    return map(T.Compose(steps[len(rules) :]), images.unbind())


def _is_plain(step: Any) -> bool:
    """Whether its settings mean for a batch what they mean for one image."""
    if type(step) is T.Normalize:
        tensors = [each for each in (step.mean, step.std) if hasattr(each, "ndim")]
        return all(x.ndim < 4 and not getattr(x, "requires_grad", False) for x in tensors)
    return getattr(step, "antialias", True) is not False  # which warns


def is_quick(transform: Any) -> bool:
    """Whether all of its steps run on a whole batch in about the time of a copy."""
    quick = _AFTER_CONVERSION | _CONVERSIONS
    return transform is None or all(type(step) in quick for step in _steps(transform))
