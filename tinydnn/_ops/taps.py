"""Pooling and resampling on our own loops, which take any windows and any dtype.

The taps of an axis say which elements of the input each element of the result takes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, record, wrap
from tinydnn._core import Array
from tinydnn._ops.along import untake_along
from tinydnn._ops.compare import where
from tinydnn._ops.windows import image_like
from tinydnn._types import memory_format


class Taps(NamedTuple):
    """csrc/loops/taps.h lists the kinds. ``Taps("window")`` leaves an axis as it is."""

    kind: str
    size: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0
    step: float = 1.0


def mix(
    images: Tensor,
    op: str,
    axes: Sequence[Taps],
    plane: Sequence[int],
    primitive: Callable[[Array, Array], object] | None = None,
) -> Tensor:
    """Images of the size `plane`, in which each pixel is the weighted mean of its taps.

    ``primitive(result, input)`` may compute them instead, and says whether it did.
    """
    channels_last = images._array.suggests_channels_last()
    return _mix(images, op, tuple(axes), plane, False, channels_last, primitive)


def mix_along(input: Tensor, op: str, dim: int, taps: Taps, count: int) -> Tensor:
    """``mix`` along one of the dims that follow the batch and the channels."""
    shape, same = input._array.shape, Taps("window")
    between, inner = math.prod(shape[2:dim]), math.prod(shape[dim + 1 :])
    # The loop's vectors run along the channels, so if those are few, another dim stands in.
    if shape[1] >= 8 and between == 1:
        mixed = mix(input.reshape(*shape[:2], shape[dim], inner), op, (taps, same), (count, inner))
    elif shape[1] >= 8 and inner == 1:
        images = input.reshape(*shape[:2], between, shape[dim])
        mixed = mix(images, op, (same, taps), (between, count))
    elif inner > 1:
        columns = input.reshape(math.prod(shape[:dim]), shape[dim], 1, inner).permute(0, 3, 1, 2)
        mixed = _mix(columns, op, (taps, same), (count, 1), False, True).permute(0, 2, 3, 1)
    else:
        rows = input.reshape(math.prod(shape[: dim - 1]), *shape[dim - 1 :][:2], 1)
        mixed = mix(rows, op, (taps, same), (count, 1))
    return mixed.reshape(*shape[:dim], count, *shape[dim + 1 :])


def _mix(
    images: Tensor,
    op: str,
    axes: tuple[Taps, ...],
    plane: Sequence[int],
    transposed: bool,
    channels_last: bool,
    primitive: Callable[[Array, Array], object] | None = None,
) -> Tensor:
    x = images._array
    y = _core.empty_image((*x.shape[:2], *plane), x.dtype, channels_last)
    if y.numel and not (primitive and primitive(y, x)):
        settings = {"taps": [axis._asdict() for axis in axes], "transposed": transposed}
        _core.mix_taps([y], [x], settings)
    return record(op, y, (images, _mix, op, axes, x.shape[2:], not transposed, channels_last))


def largest(
    images: Tensor, op: str, axes: Sequence[Taps], plane: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Each pixel's largest tap, and its place in the image."""
    x = images._array
    shape, channels_last = (*x.shape[:2], *plane), x.suggests_channels_last()
    y, places = image_like(x, shape), _core.empty_image(shape, _core.dtype.int64, channels_last)
    if y.numel:
        _core.largest_tap([y, places], [x], {"taps": [axis._asdict() for axis in axes]})
    dilated, found = any(axis.dilation != 1 for axis in axes), wrap(places)
    return record(op, y, (images, _to_places, op, found, x.shape, dilated, channels_last)), found


def _to_places(
    grad: Tensor, op: str, places: Tensor, shape: Sequence[int], dilated: bool, channels_last: bool
) -> Tensor:
    if dilated:  # such a window can have all of its taps in the padding
        grad, places = where(places < 0, 0, grad), places.clamp(min=0)
    flat = (*shape[:2], shape[2] * shape[3])
    found = untake_along(grad.flatten(2), op, 2, places.flatten(2), flat).view(shape)
    return found.contiguous(memory_format=memory_format.channels_last) if channels_last else found
