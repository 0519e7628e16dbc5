"""Ops that repeat, reorder, pad or mask elements without computing on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.modes import mode as grad_mode
from tinydnn._autograd.replay import replayed, warn
from tinydnn._autograd.tape import record
from tinydnn._ops.along import untake_along
from tinydnn._ops.arguments import Dims, axis_of, dim_list, numpy_keywords, tensor_list, unwrap
from tinydnn._ops.creation import arange, full
from tinydnn._ops.gather import index_select
from tinydnn._ops.join import cat
from tinydnn._ops.precision import widened
from tinydnn._types import sizes

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

# Along an axis, the result's next `length` positions come from `start`, `start + step` and so on.
Run = tuple[int, int, int, int]  # axis, start, step, length


@replayed
def flip(input: Tensor, *axes: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the given dims reversed."""
    array, named = unwrap("flip", input), sizes("flip", axes, dims)
    flipped = [axis_of("flip", array, dim) for dim in named] if array.ndim else []
    runs = [(i, n - 1, -1, n) for i, n in enumerate(array.shape) if flipped.count(i) % 2]
    if not runs:
        return input.clone()
    return record("flip", _core.copy_runs(array, runs), (input, flip, tuple(flipped)))


@replayed
def roll(input: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    """Shift along dims, or along the flattened tensor, wrapping around."""
    array, moves, axes = unwrap("roll", input), dim_list("roll", shifts), dim_list("roll", dims)
    if not axes:
        return roll(input.reshape(-1), moves, 0).view(array.shape)
    if len(moves) != len(axes):
        raise RuntimeError(f"roll: got {len(moves)} shifts for {len(axes)} dims")
    for shift, dim in zip(moves, axes, strict=True):
        size = array.shape[axis_of("roll", array, dim)]
        wrapped = shift % max(size, 1)
        input = cat(input.split([size - wrapped, wrapped], dim)[::-1], dim)
    return input


@replayed
def repeat(
    input: Tensor, *counts: int | Sequence[int], repeats: Sequence[int] | None = None
) -> Tensor:
    """A copy, repeated as a whole so many times along each dim."""
    times, shape = tuple(sizes("repeat", counts, repeats)), unwrap("repeat", input).shape
    if len(times) < len(shape) or min(times, default=0) < 0:
        raise RuntimeError(f"repeat: {times} is not a count for each dim of shape {shape}")
    pairs = list(zip(times, (1,) * (len(times) - len(shape)) + shape, strict=True))
    padded = input.reshape([n for _, size in pairs for n in (1, size)])
    tiled = padded.expand([n for pair in pairs for n in pair])
    fresh = tiled.clone() if tiled.is_contiguous() else tiled.contiguous()
    return fresh.view([count * size for count, size in pairs])


@replayed
def tile(input: Tensor, *counts: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """``repeat``, with 1 for any leading counts that are missing."""
    times = tuple(sizes("tile", counts, dims))
    return repeat(input, (1,) * (unwrap("tile", input).ndim - len(times)) + times)


@replayed
@numpy_keywords
def repeat_interleave(
    input: Tensor,
    repeats: int | Tensor | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each element along `dim`, or in the flattened tensor, by one count or by its own.

    A vector of counts alone repeats 0, 1, 2 and so on.
    """
    if repeats is None:
        input, repeats = arange(len(input), dtype=input.dtype), input
    if output_size is not None:
        result = repeat_interleave(input, repeats, dim)
        if (found := result.size(dim or 0)) != output_size:
            raise RuntimeError(f"repeat_interleave: the size is {found}, not {output_size}")
        return result
    if dim is None:
        input, dim = input.reshape(-1), 0
    axis = axis_of("repeat_interleave", unwrap("repeat_interleave", input), dim)
    before, size, after = input.shape[:axis], input.shape[axis], input.shape[axis + 1 :]
    if (
        isinstance(repeats, int)
        and repeats >= 0
        and math.prod(after) == 1
        and math.prod(before) > 16
    ):
        # Single elements are gathered faster than they are broadcast, if many rows share an index.
        return index_select(input, dim, arange(size * repeats) // max(repeats, 1))
    if isinstance(repeats, int) and repeats >= 0:
        counts = (1,) * (axis + 1) + (repeats,) + (1,) * len(after)
        return repeat(input.unsqueeze(axis + 1), counts).view(*before, size * repeats, *after)
    if isinstance(repeats, int) or repeats.numel() not in (1, size) or (repeats < 0).any():
        raise RuntimeError(f"repeat_interleave: {repeats} are not counts for {size} elements")
    ends = repeats.reshape(-1).expand(size).cumsum(0)
    total = int(ends[-1]) if size else 0
    # An element's source is the number of runs that have ended before it.
    sources = untake_along(full((), 1), "repeat_interleave", 0, ends, (total + 1,)).cumsum(0)
    return index_select(input, dim, sources[:total])


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = None
) -> tuple[Tensor, ...]:
    """Views of each vector, broadcast to the grid that they span. `indexing` is "ij" or "xy"."""
    vectors = tensor_list(tensors)
    if indexing not in (None, "ij", "xy") or any(unwrap("meshgrid", v).ndim > 1 for v in vectors):
        raise RuntimeError(f"meshgrid: expected vectors and 'ij' or 'xy', got {indexing!r}")
    shape = [vector.numel() for vector in vectors]
    grids = [v.view(-1, *[1] * (len(shape) - 1 - i)).expand(shape) for i, v in enumerate(vectors)]
    swap = indexing == "xy" and len(grids) > 1
    return tuple(grid.transpose(0, 1) if swap else grid for grid in grids)


@replayed
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The lower triangle of each matrix: a copy with zeros above the given diagonal."""
    diagonal = operator.index(diagonal)
    out = _core.triangle(unwrap("tril", input), diagonal, False)
    return record("tril", out, (input, tril, diagonal))


@replayed
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The upper triangle of each matrix: a copy with zeros below the given diagonal."""
    diagonal = operator.index(diagonal)
    out = _core.triangle(unwrap("triu", input), diagonal, True)
    return record("triu", out, (input, triu, diagonal))


@replayed
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix's diagonal, or the matrix with a vector as its diagonal."""
    shape = unwrap("diag", input).shape
    if len(shape) not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, got shape {shape}")
    if len(shape) == 2:
        return input.diagonal(diagonal).clone()
    matrix = input.new_zeros([shape[0] + abs(diagonal)] * 2)
    matrix.diagonal(diagonal).copy_(input)
    return matrix


@replayed
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad by (before, after) for the last dim, then the one before it, and so on.

    `mode` is "constant", "reflect", "replicate" or "circular". Negative sizes crop.
    """
    shape = unwrap("pad", input).shape
    if len(pad) % 2 or len(pad) > 2 * len(shape):
        raise RuntimeError(f"pad: {tuple(pad)} is not a pair for each last dim of shape {shape}")
    if mode == "constant":
        return _pad_constant(input, tuple(map(operator.index, pad)), value or 0)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"pad: tinydnn lacks mode {mode!r}")
    if value:
        warn(f"pad: mode {mode!r} takes no value, so {value} is ignored")
    if grad_mode.autocast and mode != "circular":  # as in PyTorch
        input = widened(input)
    pad = [operator.index(side) for side in pad]
    runs: list[Run] = []
    for axis, before, after in zip(reversed(range(len(shape))), pad[::2], pad[1::2], strict=False):
        if before or after or not runs:
            runs += _padding_runs(mode, axis, shape[axis], before, after)
    return _copy_runs(input, tuple(runs)) if runs else input


def _padding_runs(mode: str, axis: int, size: int, before: int, after: int) -> list[Run]:
    low, high = max(-before, 0), size + min(after, 0)  # what cropping leaves, and a circle repeats
    if max(before, after, 0) > {"reflect": max(size - 1, 0), "circular": max(high - low, 0)}.get(
        mode, math.inf
    ):
        raise RuntimeError(f"pad: ({before}, {after}) is too much {mode} for a size of {size}")
    # The result shows the positions from `first` to `end` of the endlessly extended axis.
    first, end = -before, size + after
    if end < first:
        raise RuntimeError(f"pad: ({before}, {after}) crops more than a size of {size}")
    inside, beyond = max(first, 0), max(first, size)
    left, right, step = {
        "reflect": (-first, 2 * (size - 1) - beyond, -1),
        "replicate": (0, size - 1, 0),
        "circular": (first + high, low + beyond - size, 1),
    }[mode]
    return [
        (axis, left, step, max(min(end, 0) - first, 0)),
        (axis, inside, 1, max(min(end, size) - inside, 0)),
        (axis, right, step, max(end - beyond, 0)),
    ]


def _copy_runs(input: Tensor, runs: tuple[Run, ...]) -> Tensor:
    array = input._array
    return record("pad", _core.copy_runs(array, runs), (input, _add_runs, runs, array.shape))


def _add_runs(grad: Tensor, runs: tuple[Run, ...], shape: tuple[int, ...]) -> Tensor:
    array = grad._array
    for axis in sorted({run[0] for run in runs}):
        array = _core.add_runs(array, [run for run in runs if run[0] == axis], shape[axis])
    return record("pad", array, (grad, _copy_runs, runs))


def _pad_constant(input: Tensor, sides: tuple[int, ...], value: float) -> Tensor:
    source, shape = input._array, list(input._array.shape)
    pairs = list(zip(range(-1, -len(sides), -1), sides[::2], sides[1::2], strict=False))
    for dim, before, after in pairs:
        shape[dim] += before + after
    whole = target = full(shape, value, dtype=source.dtype)._array
    for dim, before, after in pairs:
        kept = max(source.shape[dim] + min(before, 0) + min(after, 0), 0)
        source = source.slice(dim, max(-before, 0) if kept else 0, kept, 1)
        target = target.slice(dim, max(before, 0) if kept else 0, kept, 1)
    _core.copy_into(target, source)
    return record("pad", whole, (input, _pad_constant, tuple(-side for side in sides), 0))


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, and anything larger along dim 1."""
    vectors = [each if unwrap("hstack", each).ndim else each.view(1) for each in tensors]
    return cat(vectors, int(bool(vectors) and vectors[0].ndim > 1))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dim 0, taking vectors as rows."""
    return cat([each if unwrap("vstack", each).ndim > 1 else each.view(1, -1) for each in tensors])
