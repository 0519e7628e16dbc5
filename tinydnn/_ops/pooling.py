"""Max, average and adaptive pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array
from tinydnn._ops.fused import Arrays, Computed, fused, will_differentiate
from tinydnn._ops.rearrange import pad
from tinydnn._ops.taps import Taps, largest, mix
from tinydnn._ops.windows import Pair, Sizes, Windows, as_images, image_like, pair

_MAX, _AVERAGE_WITH_PADDING, _AVERAGE = "max", "average_with_padding", "average"


def _windows(
    op: str,
    dims: int,
    images: Tensor,
    settings: tuple[Sizes, Sizes | None, Sizes, Sizes],
    ceil_mode: bool,
) -> Windows:
    kernel_size, stride, padding, dilation = settings
    size = pair(op, "kernel_size", kernel_size, dims)
    steps = size if stride in (None, (), []) else pair(op, "stride", stride or 0, dims)
    before = pair(op, "padding", padding, dims, least=0)
    windows = Windows(size, steps, pair(op, "dilation", dilation, dims), before, before)
    if 2 * before[0] > size[0] or 2 * before[1] > size[1]:
        raise RuntimeError(f"{op}: padding {padding} exceeds half of kernel_size {kernel_size}")
    if size[0] * size[1] > 2**20 and size[0] * size[1] > 4 * math.prod(images.shape[2:]):
        raise RuntimeError(f"{op}: kernel_size {kernel_size} is far larger than the image")
    if not images._array.is_float:
        raise NotImplementedError(f"{op}: not defined for {images.dtype.name} tensors")
    if not ceil_mode:
        return windows
    # A last, partial window counts if it starts before the far padding.
    after = []
    for axis, length in enumerate(images.shape[2:]):
        room = length + 2 * before[axis] - windows.span(axis)
        more = -room % steps[axis]
        after.append(before[axis] + more * (room + more < length + before[axis]))
    return windows._replace(after=tuple(after))


def _taps(windows: Windows, kind: str) -> list[Taps]:
    axes = zip(windows.size, windows.stride, windows.dilation, windows.before, strict=True)
    return [Taps(kind, *axis) for axis in axes]


def _pool(op: str, images: Tensor, windows: Windows, kind: str) -> Tensor:
    full = images._array.shape
    counts = windows.counts(op, full)
    settings = windows.settings(size=windows.size, kind=kind, training=will_differentiate(images))

    def on_loops(x: Tensor) -> Tensor:
        axes = _taps(windows, "padded_window" if kind == _AVERAGE_WITH_PADDING else "window")
        if kind == _MAX:
            return largest(x, op, axes, counts)[0]
        if math.prod(windows.size) > 2 * sum(windows.size):  # one axis at a time takes fewer sums
            x, axes[0] = mix(x, op, [axes[0], Taps("window")], (counts[0], full[3])), Taps("window")
        return mix(x, op, axes, counts)

    def definition(x: Tensor) -> Tensor:
        if full[1] < 8 and x.numel() and x.is_contiguous():  # the batch then fills the vectors
            return on_loops(x.view(1, -1, *full[2:])).reshape(*full[:2], *counts)
        return on_loops(x)

    def forward(x: Array) -> Computed:
        y = image_like(x, (*full[:2], *counts))
        workspace = _core.pooling([y], [x], settings)
        return ([y], [workspace if workspace.numel else None]) if workspace else None

    def gradient(grads: Arrays, needs: object, x: Array, workspace: Array | None) -> Arrays | None:
        dx = image_like(x, full)
        return [dx] if _core.pooling_gradient([dx], [grads[0], workspace], settings) else None

    channels_last = images._array.suggests_channels_last()
    return fused(op, (images,), definition, forward, gradient, channels_last=channels_last)[0]


def _max_pool(
    op: str, dims: int, input: Tensor, settings: Any, ceil_mode: bool, return_indices: bool
) -> Any:
    def layer(images: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        windows = _windows(op, dims, images, settings, ceil_mode)
        if not return_indices:
            return _pool(op, images, windows, _MAX)
        return largest(images, op, _taps(windows, "window"), windows.counts(op, images.shape))

    return as_images(op, input, dims, layer)


@replayed
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """``max_pool2d`` over (batch, channels, length)."""
    settings = (kernel_size, stride, padding, dilation)
    return _max_pool("max_pool1d", 1, input, settings, ceil_mode, return_indices)


@replayed
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window; with `return_indices`, also its place in the image."""
    settings = (kernel_size, stride, padding, dilation)
    return _max_pool("max_pool2d", 2, input, settings, ceil_mode, return_indices)


def _avg_pool(
    op: str,
    dims: int,
    input: Tensor,
    settings: Any,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Tensor:
    def layer(images: Tensor) -> Tensor:
        windows = _windows(op, dims, images, settings, ceil_mode)
        if divisor is not None:
            scale = math.prod(windows.size) / divisor
            return _pool(op, images, windows, _AVERAGE_WITH_PADDING) * scale
        if not count_padding or windows.before == windows.after:
            return _pool(op, images, windows, _AVERAGE_WITH_PADDING if count_padding else _AVERAGE)
        # The padding that was asked for counts, but what ceil_mode added does not.
        (top, left), (bottom, right) = windows.before, windows.after
        beyond = windows._replace(before=(0, 0), after=(bottom - top, right - left))
        return _pool(op, pad(images, (left, left, top, top)), beyond, _AVERAGE)

    result: Tensor = as_images(op, input, dims, layer)
    return result


@replayed
def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """``avg_pool2d`` over (batch, channels, length)."""
    settings = (kernel_size, stride, padding, 1)
    return _avg_pool("avg_pool1d", 1, input, settings, ceil_mode, count_include_pad)


@replayed
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    settings = (kernel_size, stride, padding, 1)
    options = (ceil_mode, count_include_pad, divisor_override)
    return _avg_pool("avg_pool2d", 2, input, settings, *options)


def _adaptive(
    op: str, dims: int, input: Tensor, output_size: Any, kind: str, indices: bool = False
) -> Any:
    def layer(images: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        plane = images.shape[2:]
        given = output_size if isinstance(output_size, Sequence) else [output_size] * dims
        wanted = [plane[i - len(given)] if n is None else n for i, n in enumerate(given)]
        counts: Pair = pair(op, "output_size", wanted, dims)
        if counts == (1, 1) and kind != _MAX:
            return images.mean((2, 3), keepdim=True, dtype=images.dtype)
        if plane[0] % counts[0] == 0 and plane[1] % counts[1] == 0 and not indices:
            size = (plane[0] // counts[0], plane[1] // counts[1])
            return _pool(op, images, _windows(op, 2, images, (size, size, 0, 1), False), kind)
        if not images._array.is_float:
            raise NotImplementedError(f"{op}: not defined for {images.dtype.name} tensors")
        if 0 in plane:
            raise RuntimeError(f"{op}: an input of shape {tuple(input.shape)} has nothing to pool")
        axes = [Taps("adaptive")] * 2
        if kind == _MAX:
            found = largest(images, op, axes, counts)
            return found if indices else found[0]
        return mix(images, op, axes, counts)

    return as_images(op, input, dims, layer)


@replayed
def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """``adaptive_avg_pool2d`` over (batch, channels, length)."""
    result: Tensor = _adaptive("adaptive_avg_pool1d", 1, input, output_size, _AVERAGE)
    return result


@replayed
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average over windows that are sized to give `output_size`."""
    result: Tensor = _adaptive("adaptive_avg_pool2d", 2, input, output_size, _AVERAGE)
    return result


@replayed
def adaptive_max_pool1d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    """``adaptive_max_pool2d`` over (batch, channels, length)."""
    return _adaptive("adaptive_max_pool1d", 1, input, output_size, _MAX, return_indices)


@replayed
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """The largest value of windows that are sized to give `output_size`."""
    return _adaptive("adaptive_max_pool2d", 2, input, output_size, _MAX, return_indices)
