"""Moving pixels between an image's plane and its channels."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._ops import windows
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.formats import suggested_format
from tinydnn._ops.windows import Sizes, Windows, pair
from tinydnn._types import memory_format


def _windows(
    op: str, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Windows:
    size, steps = pair(op, "kernel_size", kernel_size, 2), pair(op, "stride", stride, 2)
    sides = pair(op, "padding", padding, 2, 0)
    return Windows(size, steps, pair(op, "dilation", dilation, 2), sides, sides)


@replayed
def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The sliding windows of images as columns: (batch, channels * kernel elements, windows)."""
    sliding = _windows("unfold", kernel_size, dilation, padding, stride)
    if (rank := unwrap("unfold", input).ndim) not in (3, 4):
        raise RuntimeError(f"unfold: expected 4 dims or 3, got shape {tuple(input.shape)}")
    images = input if rank == 4 else input.unsqueeze(0)
    taps = windows.unfold(images, sliding, sliding.counts("unfold", images.shape))
    columns = taps.flatten(3).flatten(1, 2)
    return columns if rank == 4 else columns.squeeze(0)


@replayed
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Put the columns of ``unfold`` back into images, adding where they overlap."""
    sliding = _windows("fold", kernel_size, dilation, padding, stride)
    shape, plane = unwrap("fold", input).shape, pair("fold", "output_size", output_size, 2)
    counts, size = sliding.counts("fold", (1, 1, *plane)), math.prod(sliding.size)
    if len(shape) not in (2, 3) or shape[-2] % size or shape[-1] != math.prod(counts):
        raise RuntimeError(
            f"fold: expected (batch, channels * {size}, {math.prod(counts)}) for {counts} windows "
            f"of size {sliding.size}, got shape {shape}"
        )
    taps = input.reshape(math.prod(shape[:-2]), shape[-2] // size, size, *counts)
    images = windows.fold(taps, sliding, plane)
    return images if len(shape) == 3 else images.squeeze(0)


def _permuted(input: Tensor, sizes: Sequence[int], order: Sequence[int], *shape: int) -> Tensor:
    """A copy whose last dims are seen as `sizes`, put in `order`, and seen as `shape`."""
    lead = input._array.shape[: -len(shape)]
    moved = input.reshape(math.prod(lead), *sizes).permute(0, *(1 + axis for axis in order))
    return moved.clone(memory_format=memory_format.contiguous_format).view(*lead, *shape)


@replayed
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread (..., channels * r * r, height, width) into (..., channels, height * r, width * r)."""
    x, r = unwrap("pixel_shuffle", input), upscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-3] % (r * r):
        raise RuntimeError(
            f"pixel_shuffle: the channels of shape {x.shape} are not {r} by {r} each"
        )
    c, h, w = x.shape[-3] // (r * r), *x.shape[-2:]
    result = _permuted(input, (c, r, r, h, w), (0, 3, 1, 4, 2), c, h * r, w * r)
    return result.contiguous(memory_format=suggested_format(x))


@replayed
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of ``pixel_shuffle``."""
    x, r = unwrap("pixel_unshuffle", input), downscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-2] % r or x.shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle: {r} does not divide the images of shape {x.shape}")
    c, h, w = x.shape[-3], x.shape[-2] // r, x.shape[-1] // r
    result = _permuted(input, (c, h, r, w, r), (0, 2, 4, 1, 3), c * r * r, h, w)
    return result.contiguous(memory_format=suggested_format(x))


@replayed
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave the channels (dim 1) of `groups` groups."""
    x = unwrap("channel_shuffle", input)
    if x.ndim < 3 or groups < 1 or x.shape[1] % groups:
        raise RuntimeError(f"channel_shuffle: the channels of {x.shape} are not {groups} groups")
    sizes = (groups, x.shape[1] // groups, *x.shape[2:])
    result = _permuted(input, sizes, (1, 0, *range(2, x.ndim)), *x.shape[1:])
    return result.contiguous(memory_format=suggested_format(x))
