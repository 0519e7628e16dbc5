"""Convolution and pooling over (batch, channels, depth, height, width), made of the 2-d layers.

Each slice of a volume becomes an image. A convolution takes the slices under its kernel as more
channels, and pooling makes a second pass along the depth.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor, record
from tinydnn._core import Array
from tinydnn._ops import convolution, pooling
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.formats import suggested_format
from tinydnn._ops.precision import lowered, widened
from tinydnn._ops.windows import Sizes, per_dim


class _Depth(NamedTuple):
    """How `windows` slide through each of `batch` volumes of `length` slices."""

    batch: int
    length: int
    windows: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    groups: int = 1

    def meetings(self, images: Array, volumes: Array) -> list[tuple[Array, Array, Array]]:
        """For each tap: its part of the images, that part less the padding, and what that meets."""
        shape = (self.groups, volumes.shape[1] // self.groups, *volumes.shape[3:])
        taps = images.view((self.batch, self.windows, self.groups, self.size, *shape[1:]))
        slices = volumes.transpose(1, 2).view((self.batch, self.length, *shape))
        found = []
        for tap in range(self.size):
            start, part = tap * self.dilation - self.before, taps.select(3, tap)
            first = max(-(start // self.stride), 0)
            count = max(min((self.length - 1 - start) // self.stride + 1, self.windows) - first, 0)
            first, start = (first, start + first * self.stride) if count else (0, 0)
            met = slices.slice(1, start, count, self.stride)
            found.append((part, part.slice(1, first, count, 1), met))
        return found


def _to_images(volumes: Tensor, depth: _Depth) -> Tensor:
    """An image for each window, whose channels are (groups, taps, the group's channels)."""
    x = volumes._array
    shape = (depth.batch * depth.windows, depth.size * x.shape[1], *x.shape[3:])
    images = _core.empty_image(shape, x.dtype, False)
    for part, inside, met in depth.meetings(images, x):
        if inside.numel < part.numel:
            _core.fill(part, 0)
        _core.copy_into(inside, met)
    return record("unfold", images, (volumes, _to_volumes, depth))


def _to_volumes(images: Tensor, depth: _Depth) -> Tensor:
    """The transpose of ``_to_images``: it adds each tap to its slice."""
    x = images._array
    shape = (depth.batch, x.shape[1] // depth.size, depth.length, *x.shape[2:])
    volumes = _core.empty_image(shape, x.dtype, False)
    meetings = depth.meetings(x, volumes)
    if whole := depth.size == 1 and meetings[0][2].numel == volumes.numel:
        _core.copy_into(meetings[0][2], meetings[0][1])
    else:
        _core.fill(volumes, 0)
    for _, inside, met in () if whole else meetings:
        _core.add(met, inside, met)
    return record("fold", volumes, (images, _to_images, depth))


def _each_slice(batch: int, length: int) -> _Depth:
    return _Depth(batch, length, length)


def _as_volumes(op: str, input: Tensor, layer: Callable[[Tensor], Any]) -> Any:
    """Apply a layer to input that may lack the batch."""
    x = unwrap(op, input)
    if x.ndim not in (4, 5) or 0 in x.shape[-3:]:
        raise RuntimeError(
            f"{op}: expected volumes of 5 dims, or 4 without a batch, got shape {x.shape}"
        )
    # Of these layers, only max pooling always keeps a channels-last format in PyTorch.
    wanted = suggested_format(x) if op == "max_pool3d" else None

    def finished(y: Tensor) -> Tensor:
        return y.contiguous(memory_format=wanted) if x.ndim == 5 else y.squeeze(0).contiguous()

    result = layer(input if x.ndim == 5 else input.unsqueeze(0))
    return tuple(map(finished, result)) if isinstance(result, tuple) else finished(result)


def _operands(
    op: str, input: Tensor, weight: Tensor, bias: Tensor | None, groups: int, transposed: bool
) -> tuple[Tensor, Tensor, Tensor | None]:
    if mode.autocast:
        input, weight, bias = lowered(input), lowered(weight), lowered(bias)
    convolution.check(op, 3, unwrap(op, input), unwrap(op, weight), bias, groups, transposed)
    return input, weight, bias


@replayed
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """``conv2d`` over (batch, channels, depth, height, width)."""
    op = "conv3d"
    input, weight, bias = _operands(op, input, weight, bias, groups, False)
    steps, gaps = per_dim(op, "stride", stride, 3), per_dim(op, "dilation", dilation, 3)
    if padding == "same" and steps != (1, 1, 1):
        raise RuntimeError(f"{op}: padding='same' needs a stride of 1, got {stride}")
    size = weight._array.shape[2:]
    before, after = convolution.sides(op, padding, 3, size, gaps)

    def layer(volumes: Tensor) -> Tensor:
        batch, _, *lengths = volumes._array.shape
        room = [lengths[i] + before[i] + after[i] - gaps[i] * (size[i] - 1) - 1 for i in range(3)]
        if min(room) < 0:
            raise RuntimeError(
                f"{op}: a kernel of size {size} and dilation {gaps} does not fit an input of shape "
                f"{tuple(input.shape)} with padding {before}"
            )
        count = room[0] // steps[0] + 1
        depth = _Depth(batch, lengths[0], count, size[0], steps[0], gaps[0], before[0], groups)
        settings = (steps[1:], padding if isinstance(padding, str) else before[1:], gaps[1:])
        kernel = weight.transpose(1, 2).flatten(1, 2).contiguous()
        images = convolution.conv2d(_to_images(volumes, depth), kernel, bias, *settings, groups)
        return _to_volumes(images, _each_slice(batch, count))

    result: Tensor = _as_volumes(op, input, layer)
    return result


@replayed
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """``conv_transpose2d`` over (batch, channels, depth, height, width)."""
    op = "conv_transpose3d"
    input, weight, bias = _operands(op, input, weight, bias, groups, True)
    steps, gaps = per_dim(op, "stride", stride, 3), per_dim(op, "dilation", dilation, 3)
    sides = per_dim(op, "padding", padding, 3, 0)
    extra, size = per_dim(op, "output_padding", output_padding, 3, 0), weight._array.shape[2:]
    if any(extra[i] >= max(steps[i], gaps[i]) for i in range(3)):
        raise RuntimeError(f"{op}: output_padding {extra} must be below the stride or the dilation")

    def layer(volumes: Tensor) -> Tensor:
        batch, _, *counts = volumes._array.shape
        lengths = [
            (counts[i] - 1) * steps[i] + gaps[i] * (size[i] - 1) + 1 + extra[i] - 2 * sides[i]
            for i in range(3)
        ]
        if min(lengths) < 1:
            raise RuntimeError(
                f"{op}: an input of shape {tuple(input.shape)} gives a size of {lengths}"
            )
        depth = _Depth(batch, lengths[0], counts[0], size[0], steps[0], gaps[0], sides[0], groups)
        settings = (steps[1:], sides[1:], extra[1:], groups, gaps[1:])
        kernel = weight.transpose(1, 2).flatten(1, 2).contiguous()
        images = _to_images(volumes, _each_slice(batch, counts[0]))
        y = _to_volumes(convolution.conv_transpose2d(images, kernel, None, *settings), depth)
        return y if bias is None else y.add_(bias.view(-1, 1, 1, 1))

    result: Tensor = _as_volumes(op, input, layer)
    return result


def _pool(op: str, input: Tensor, pool: Callable[..., Any], flat: Any, deep: Any) -> Any:
    """``pool(images, *flat)`` on each slice, and then ``pool(images, *deep)`` along the depth."""

    def layer(volumes: Tensor) -> Any:
        batch, _, length, height, width = volumes._array.shape
        slices = _each_slice(batch, length)
        first = pool(_to_images(volumes, slices), *flat)
        images = first[0] if isinstance(first, tuple) else first
        second, plane = pool(_to_volumes(images, slices).flatten(3), *deep), images.shape[2:]
        if not isinstance(second, tuple):
            return second.unflatten(3, plane)
        places = second[1].flatten(2)
        within = _to_volumes(first[1], slices).flatten(2).gather(2, places)
        places = places // (plane[0] * plane[1]) * (height * width) + within
        return second[0].unflatten(3, plane), places.view(*second[1].shape[:3], *plane)

    def explained(volumes: Tensor) -> Any:
        try:
            return layer(volumes)
        except RuntimeError as error:
            error.args = (f"{op} of shape {tuple(input.shape)}, done in two passes: {error}",)
            raise

    return _as_volumes(op, widened(input) if mode.autocast else input, explained)


def _split(
    op: str, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes
) -> tuple[list[Any], list[Any]]:
    """The settings for a slice, and those for an image of (depth, height * width)."""
    size = per_dim(op, "kernel_size", kernel_size, 3)
    steps = size if stride in (None, (), []) else per_dim(op, "stride", stride or 0, 3)
    given = (
        size,
        steps,
        per_dim(op, "padding", padding, 3, 0),
        per_dim(op, "dilation", dilation, 3),
    )
    deep = [(each[0], neutral) for each, neutral in zip(given, (1, 1, 0, 1), strict=True)]
    return [each[1:] for each in given], deep


@replayed
def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """``max_pool2d`` over (batch, channels, depth, height, width)."""
    flat, deep = _split("max_pool3d", kernel_size, stride, padding, dilation)
    rest = (ceil_mode, return_indices)
    return _pool("max_pool3d", input, pooling.max_pool2d, (*flat, *rest), (*deep, *rest))


@replayed
def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """``avg_pool2d`` over (batch, channels, depth, height, width)."""
    flat, deep = _split("avg_pool3d", kernel_size, stride, padding, 1)
    flat[3:] = ceil_mode, count_include_pad, divisor_override
    deep[3:] = ceil_mode, count_include_pad, None if divisor_override is None else 1
    result: Tensor = _pool("avg_pool3d", input, pooling.avg_pool2d, flat, deep)
    return result


def _counts(op: str, input: Tensor, output_size: int | Sequence[int | None]) -> Sequence[int]:
    given = output_size if isinstance(output_size, Sequence) else [output_size] * 3
    lengths = (1, 1, 1, *unwrap(op, input).shape)[-3:]
    wanted = [lengths[i % 3] if n is None else n for i, n in enumerate(given)]
    return per_dim(op, "output_size", wanted, 3)


@replayed
def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """``adaptive_avg_pool2d`` over (batch, channels, depth, height, width)."""
    op, pool = "adaptive_avg_pool3d", pooling.adaptive_avg_pool2d
    counts = _counts(op, input, output_size)
    if counts == (1, 1, 1):
        result: Tensor = _as_volumes(op, input, lambda x: pool(x.flatten(3), 1).unsqueeze(4))
    else:
        result = _pool(op, input, pool, [counts[1:]], [(counts[0], None)])
    return result


@replayed
def adaptive_max_pool3d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """``adaptive_max_pool2d`` over (batch, channels, depth, height, width)."""
    op, pool = "adaptive_max_pool3d", pooling.adaptive_max_pool2d
    counts = _counts(op, input, output_size)
    return _pool(op, input, pool, (counts[1:], return_indices), ((counts[0], None), return_indices))
