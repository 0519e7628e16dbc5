"""Reading images and volumes at the points of a grid."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

from tinydnn import _core
from tinydnn._autograd.modes import mode as grad_mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.creation import arange, ones
from tinydnn._ops.fused import Arrays, Computed, fused, has_floats, like
from tinydnn._ops.precision import widened
from tinydnn._ops.statistics import precise

_MODES, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


@replayed
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which ``grid_sample`` gives images of shape `size`, transformed by `theta`.

    `theta` is (batch, 2, 3), or (batch, 3, 4) for volumes. It maps the result's points to the
    input's.
    """
    shape, size = unwrap("affine_grid", theta).shape, tuple(size)
    size = (*size[:1], *map(operator.index, size[1:]))  # the batch may be dynamic in an export
    dims = len(size) - 2
    if not theta.is_floating_point():
        raise ValueError(f"affine_grid: theta must hold floats, got {theta.dtype.name}")
    if dims not in (2, 3):
        raise NotImplementedError(f"affine_grid: size must have 4 or 5 dims, got {size}")
    if shape != (size[0], dims, dims + 1) or any(n < 1 for n in size):
        raise ValueError(
            f"affine_grid: size {size} must be positive, and needs a theta of shape "
            f"{(size[0], dims, dims + 1)}, got {shape}"
        )
    matrices = precise("affine_grid", theta)
    points = ones(dims + 1, *size[2:], dtype=matrices.dtype)
    for axis, n in enumerate(reversed(size[2:])):
        steps = arange(1 - n, n, 2, dtype=matrices.dtype) / (max(n - 1, 1) if align_corners else n)
        points[axis] = steps.view(n, *[1] * axis)
    before, grad_mode.autocast = grad_mode.autocast, False  # bfloat16 cannot tell pixels apart
    try:
        moved = matrices.reshape(-1, dims + 1) @ points.flatten(1)
    finally:
        grad_mode.autocast = before
    return moved.view(size[0], dims, *size[2:]).movedim(1, -1).contiguous().to(theta.dtype)


@replayed
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read (batch, channels, height, width) at the (x, y) points of (batch, rows, columns, 2).

    The image spans -1 to 1. Volumes take a grid of (x, y, z) with one more dim. `mode` is
    "bilinear", "nearest" or "bicubic", and `padding_mode` is "zeros", "border" or "reflection".
    """
    op = "grid_sample"
    if grad_mode.autocast:
        input, grid = widened(input), widened(grid)
    _check(op, unwrap(op, input), unwrap(op, grid), mode, padding_mode)
    aligned, sizes = bool(align_corners), input._array.shape
    shape = (*sizes[:2], *grid._array.shape[1:-1])
    settings = {"mode": mode, "padding": padding_mode, "aligned": aligned}

    def definition(x: Tensor, points: Tensor) -> Tensor:
        coordinates = points.flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
        axes = [
            _neighbours(place, n, mode, padding_mode, aligned)
            for place, n in zip(coordinates, sizes[2:], strict=True)
        ]
        terms = []
        for tap in itertools.product(*axes):
            offset, inside, weight = tap[0]
            for n, (index, valid, share) in zip(sizes[3:], tap[1:], strict=True):
                offset, inside, weight = offset * n + index, inside & valid, weight * share
            values = x.flatten(2).gather(2, offset.expand(-1, sizes[1], -1))
            terms.append(where(inside, values, 0) * weight)
        return sum(terms[1:], terms[0]).reshape(shape)

    def forward(x: Array, points: Array) -> Computed:
        if math.prod(sizes[2:]) >= 2**31 or max(sizes[2:]) >= 2**24:
            return None
        y = _core.empty(shape, x.dtype)
        return ([y], ()) if _core.sample([y], [x, points], settings) else None

    def gradient(grads: Arrays, needs: Sequence[bool], x: Array, points: Array) -> Arrays:
        by_input, by_grid = like(x) if needs[0] else None, like(points)
        _core.sample_gradient([by_grid, by_input], [grads[0], x, points], settings)
        return by_input, by_grid

    return fused(op, (input, grid), definition, forward, gradient, takes=has_floats)[0]


def _check(op: str, x: Array, grid: Array, mode: str, padding: str) -> None:
    if mode not in _MODES:
        raise ValueError(f"{op}: mode must be one of {_MODES}, got {mode!r}")
    if padding not in _PADDINGS:
        raise ValueError(f"{op}: padding_mode must be one of {_PADDINGS}, got {padding!r}")
    if x.ndim not in (4, 5) or 0 in x.shape[2:] or (x.ndim == 5 and mode == "bicubic"):
        raise RuntimeError(f"{op}: cannot sample an input of shape {x.shape} in mode {mode!r}")
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], x.ndim - 2):
        raise RuntimeError(
            f"{op}: an input of shape {x.shape} needs a grid of {x.ndim} dims, ({x.shape[0]}, ..., "
            f"{x.ndim - 2}), got {grid.shape}"
        )
    if not x.is_float:
        raise NotImplementedError(f"{op}: not defined for {x.dtype.name} tensors")
    if x.dtype is not grid.dtype:
        raise RuntimeError(f"{op}: the input is {x.dtype.name}, but the grid is {grid.dtype.name}")


def _padded(place: Tensor, last: int, padding: str, aligned: bool) -> Tensor:
    if padding == "zeros":
        return place
    if padding == "reflection" and last:
        margin = 0 if aligned else 0.5
        period = 2 * (last + 2 * margin)
        rest = (place + margin).abs() % period
        place = where(rest > period - rest, period - rest, rest) - margin
    return where(place > 0, where(place < last, place, last), 0)


def _cubic(x: Tensor) -> Tensor:
    return where(x <= 1, (1.25 * x - 2.25) * x * x + 1, ((3.75 - 0.75 * x) * x - 6) * x + 3)


def _neighbours(
    coordinate: Tensor, length: int, mode: str, padding: str, aligned: bool
) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Along one axis, each neighbour's index, whether it lies in the image, and its weight."""
    last = length - 1
    place = (coordinate + 1) * (last / 2) if aligned else (coordinate + 1) * (length / 2) - 0.5
    if mode != "bicubic":
        place = _padded(place, last, padding, aligned)
    low = place.detach().round() if mode == "nearest" else place.detach().floor()
    share = place - low
    if mode == "nearest":
        taps = [(low, share.nan_to_num() * 0 + 1)]  # so that the grid has a gradient, of zeros
    elif mode == "bilinear":
        taps = [(low, 1 - share), (low + 1, share)]
    else:
        distances = {-1: share + 1, 0: share, 1: 1 - share, 2: 2 - share}
        taps = [(_padded(low + k, last, padding, aligned), _cubic(x)) for k, x in distances.items()]
    found = []
    for at, weight in taps:
        inside = (at >= 0) & (at <= last)
        found.append((where(inside, at, 0).to(dtype.int64), inside, weight))
    return found
