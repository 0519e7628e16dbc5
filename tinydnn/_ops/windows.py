"""The sliding windows that convolution and pooling share. 1-d layers are 2-d ones of height 1."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, record
from tinydnn._core import Array
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import zeros
from tinydnn._ops.rearrange import pad
from tinydnn._types import memory_format

Sizes = int | Sequence[int]
Pair = tuple[int, ...]
_LARGEST = 2**29  # so that a window with its padding fits oneDNN's 32-bit integers


def per_dim(op: str, name: str, value: Sizes, dims: int, least: int = 1) -> Pair:
    """One integer for each of `dims` dims, from one for all or from a sequence."""
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    numbers = tuple(map(operator.index, values * dims if len(values) == 1 else values))
    if len(numbers) != dims or min(numbers) < least:
        raise RuntimeError(f"{op}: {name} must be {dims} integers of at least {least}, got {value}")
    if max(numbers) > _LARGEST:
        raise RuntimeError(f"{op}: {name} must be at most {_LARGEST:,}, got {value}")
    return numbers


def pair(op: str, name: str, value: Sizes, dims: int, least: int = 1) -> Pair:
    """``per_dim`` as (height, width). A 1-d layer's height takes the neutral value, `least`."""
    if type(value) is int and least <= value <= _LARGEST:
        return (least, value) if dims == 1 else (value,) * dims
    return (least,) * (2 - dims) + per_dim(op, name, value, dims, least)


def image_like(x: Array, shape: Sequence[int]) -> Array:
    """An uninitialised result for a layer on `x`. It shows channels-last strides if `x` does."""
    return _core.empty_image(shape, x.dtype, x.suggests_channels_last())


def _channels_last(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_channels_last, result))
    return result.contiguous(memory_format=memory_format.channels_last)


def as_images(op: str, input: Tensor, dims: int, layer: Callable[[Tensor], Any]) -> Any:
    """Apply a layer on (batch, channels, height, width) to input that may lack batch or height."""
    rank = unwrap(op, input).ndim
    if rank == 4 and dims == 2:
        result = layer(input)
        return _channels_last(result) if input._array.suggests_channels_last() else result
    if rank not in (dims + 1, dims + 2):
        raise RuntimeError(
            f"{op}: expected {dims + 2} dims, or {dims + 1} without a batch, got shape "
            f"{tuple(input.shape)}"
        )
    missing = [0] * (rank == dims + 1) + [2] * (dims == 1)
    for dim in missing:
        input = input.unsqueeze(dim)
    result = layer(input)
    if isinstance(result, tuple):
        return tuple(each.squeeze(missing) for each in result)
    return result.squeeze(missing)


class Windows(NamedTuple):
    size: Pair
    stride: Pair
    dilation: Pair
    before: Pair  # padding
    after: Pair

    def settings(self, **others: object) -> dict[str, object]:
        """The attributes of a convolution or pooling kernel."""
        return {
            "stride": self.stride,
            "dilation": self.dilation,
            "padding_before": self.before,
            "padding_after": self.after,
            **others,
        }

    def span(self, axis: int) -> int:
        return self.dilation[axis] * (self.size[axis] - 1) + 1

    def counts(self, op: str, shape: Sequence[int]) -> Pair:
        """How many windows fit down and across an image."""
        down = shape[2] + self.before[0] + self.after[0] - self.span(0)
        across = shape[3] + self.before[1] + self.after[1] - self.span(1)
        if down < 0 or across < 0 or 0 in shape[2:]:
            raise RuntimeError(
                f"{op}: a kernel of size {self.size} and dilation {self.dilation} does not fit an "
                f"input of shape {tuple(shape)} with padding {self.before}"
            )
        return down // self.stride[0] + 1, across // self.stride[1] + 1

    def places(self, counts: Sequence[int]) -> list[tuple[Any, ...]]:
        """For each element of the kernel, the index of what it meets in a padded image."""
        axes = zip(self.size, self.dilation, self.stride, counts, strict=True)
        slices = [
            [slice(i * gap, i * gap + (count - 1) * step + 1, step) for i in range(size)]
            for size, gap, step, count in axes
        ]
        return [(..., *place) for place in itertools.product(*slices)]


def unfold(images: Tensor, windows: Windows, counts: Sequence[int]) -> Tensor:
    """What each element of the kernel meets in every window: (batch, channels, taps, *counts)."""
    x, places = images._array, windows.places(counts)
    sides = (windows.before[1], windows.after[1], windows.before[0], windows.after[0])
    padded = pad(images.detach(), sides) if any(sides) else images.detach()
    out = _core.empty((*x.shape[:2], len(places), *counts), x.dtype)
    for tap, place in enumerate(places):
        _core.copy_into(out.select(2, tap), padded[place]._array)
    return record("unfold", out, (images, fold, windows, x.shape[2:]))


def fold(columns: Tensor, windows: Windows, plane: Sequence[int]) -> Tensor:
    """The transpose of ``unfold``: it adds each tap to its place in images of the size `plane`."""
    taps = columns._array
    whole = [windows.before[i] + plane[i] + windows.after[i] for i in (0, 1)]
    padded = zeros(*taps.shape[:2], *whole, dtype=taps.dtype)
    for tap, place in enumerate(windows.places(taps.shape[3:])):
        part = padded[place]._array
        _core.add(part, taps.select(2, tap), part)
    inner = padded.narrow(2, windows.before[0], plane[0]).narrow(3, windows.before[1], plane[1])
    return record("fold", inner.contiguous()._array, (columns, unfold, windows, taps.shape[3:]))
