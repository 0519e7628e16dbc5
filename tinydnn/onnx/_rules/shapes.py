"""Views, joins and splits, and other ops that only move elements."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tinydnn._autograd.caller import users_line
from tinydnn._core import dtype as DType
from tinydnn._ops import arguments, convert, join, patches, rearrange, strided, views
from tinydnn._tensor import Tensor
from tinydnn.onnx import _building as build
from tinydnn.onnx._building import END, axes_of, axis_of, kind_of, replaced, size_of, sizes_of
from tinydnn.onnx._graph import INT64, Value, broadcast, cast, graph, node, nodes, widened
from tinydnn.onnx._refusal import refuse, refuse_op
from tinydnn.onnx._rules.table import decomposition, rule
from tinydnn.onnx._sizes import Int, Symbol, example, larger, same, smaller

rule(convert.detach, Tensor.data.fget, role="view")(lambda x: x)  # type: ignore[attr-defined]
decomposition(arguments.common_shape)(lambda _, a, b: broadcast(a, b))


def _reshaped(x: Value, sizes: list[Int]) -> Value:
    known = math.prod(size for size in sizes if not same(size, -1))
    return build.reshape(x, [math.prod(x.shape) // known if same(n, -1) else n for n in sizes])


@rule(views.view, role="view")
def _view(x: Value, *shape: Any, size: Any, dtype: Any) -> Value:
    if dtype is not None or (shape and type(shape[0]) is DType):
        refuse_op("as another dtype")
    return _reshaped(x, sizes_of(shape, size))


@rule(views.reshape, role="view or copy")
def _reshape(x: Value, *size: Any, shape: Any) -> Value:
    return _reshaped(x, sizes_of(size, shape))


@rule(views.flatten, role="view or copy")
def _flatten(x: Value, start: int, end: int) -> Value:
    first, last = axis_of(x, start), axis_of(x, end) + 1
    return build.reshape(x, (*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:]))


@rule(views.unflatten, role="view")
def _unflatten(x: Value, dim: int, sizes: Any) -> Value:
    return _reshaped(x, list(replaced(x.shape, axis_of(x, dim), *sizes_of(sizes))))


@rule(views.squeeze, role="view")
def _squeeze(x: Value, dim: Any) -> Value:
    axes = [] if dim in ((), []) else axes_of(x, dim)
    for size in (x.shape[axis] for axis in axes if isinstance(x.shape[axis], Symbol)):
        if example(size) == 1:
            refuse(
                f"squeeze drops the dynamic axis {size}, which is 1 only in this example; name the "
                "dims to drop, or export with a larger example"
            )
        graph().squeezed.setdefault(str(size), users_line())
    return build.squeeze(x, *(axis for axis in axes if same(x.shape[axis], 1)))


rule(views.unsqueeze, role="view")(lambda x, dim: build.unsqueeze(x, axis_of(x, dim, 1)))


@rule(views.permute, role="view")
def _permute(x: Value, *order: Any, dims: Any) -> Value:
    return build.permute(x, [axis_of(x, dim) for dim in sizes_of(order, dims)])


@rule(views.transpose, role="view")
def _transpose(x: Value, a: int, b: int) -> Value:
    return build.swap(x, axis_of(x, a), axis_of(x, b)) if x.rank else x


@rule(views.expand, role="view")
def _expand(x: Value, *shape: Any, size: Any) -> Value:
    wanted = sizes_of(shape, size)
    old = (1,) * (len(wanted) - x.rank) + x.shape
    return build.expand(x, [b if same(a, -1) else a for a, b in zip(wanted, old, strict=True)])


@rule(views.diagonal, role="view")
def _diagonal(x: Value, offset: int, dim1: int, dim2: int) -> Value:
    axes = [axis_of(x, dim1), axis_of(x, dim2)]
    x = build.permute(x, [axis for axis in range(x.rank) if axis not in axes] + axes)
    (*batch, rows, columns), top, left = x.shape, larger(-offset, 0), larger(offset, 0)
    steps = build.arange(larger(smaller(rows - top, columns - left), 0))
    places = steps * (columns + 1) + (top * columns + left)
    return build.gather(build.reshape(x, (*batch, rows * columns)), len(batch), places)


def _windows(x: Value, axis: int, size: Int, step: Int, gap: int = 1) -> Value:
    """The axis becomes two: the windows, and the elements of each."""
    starts = build.arange((x.shape[axis] - (size - 1) * gap - 1) // step + 1) * step
    return build.gather(x, axis, build.unsqueeze(starts, 1) + build.arange(size) * gap)


@rule(strided.unfold, role="view")
def _unfold(x: Value, dim: int, size: Any, step: Any) -> Value:
    axis = axis_of(x, dim)
    order = [*range(axis + 1), *range(axis + 2, x.rank + 1), axis + 1]
    return build.permute(_windows(x, axis, size, step), order)


@rule(patches.unfold)
def _patches(x: Value, *settings: Any) -> Value:
    size, gap, padding, step = ((sizes_of((each,)) * 2)[:2] for each in settings)
    x = pad(x, [padding[1]] * 2 + [padding[0]] * 2, "constant", 0)
    *batch, channels = x.shape[:-2]
    for i in (1, 0):
        x = _windows(x, len(batch) + 1 + i, size[i], step[i], gap[i])
    x = build.permute(x, [*range(len(batch)), *(len(batch) + i for i in (0, 2, 4, 1, 3))])
    return build.reshape(x, (*batch, channels * math.prod(size), math.prod(x.shape[-2:])))


@rule(join.cat)
def _cat(tensors: list[Value], dim: int, *, axis: int | None, result: Any) -> Value:
    parts = [cast(x, kind_of(result.dtype)) for x in tensors if x.rank == result.ndim]
    return build.concat(parts, axis_of(parts[0], dim if axis is None else axis))


@rule(join.stack)
def _stack(tensors: list[Value], dim: int, *, axis: int | None, result: Any) -> Value:
    at = axis_of(tensors[0], dim if axis is None else axis, 1)
    return build.concat([build.unsqueeze(cast(x, kind_of(result.dtype)), at) for x in tensors], at)


@rule(join.split, role="view")
def _split(x: Value, step: Any, dim: int) -> tuple[Value, ...]:
    axis = axis_of(x, dim)
    if isinstance(step, (tuple, list)):
        lengths = sizes_of(step)
    else:
        step = size_of(step)
        pieces = (x.shape[axis] + step - 1) // step if example(step) else 1
        count = max(example(pieces), 1)
        _ = pieces == count  # a guard, if the number of pieces can change
        lengths = [step] * (count - 1) + [x.shape[axis] - step * (count - 1)]
    outputs = [Value(replaced(x.shape, axis, length), x.kind) for length in lengths]
    return nodes("Split", [x, lengths], outputs, axis=axis) if len(outputs) > 1 else (x,)


@rule(join.chunk, role="view")
def _chunk(x: Value, count: int, dim: int) -> tuple[Value, ...]:
    size = x.shape[axis_of(x, dim)]
    return _split(x, [0] * count if same(size, 0) else (size + count - 1) // count, dim)


@rule(join.unbind, role="view")
def _unbind(x: Value, dim: int) -> list[Value]:
    axis = axis_of(x, dim)
    return [build.gather(x, axis, index) for index in range(x.shape[axis])]


@rule(rearrange.flip)
def _flip(x: Value, *axes: Any, dims: Any) -> Value:
    for axis in (axis_of(x, dim) for dim in sizes_of(axes, dims) if x.rank):
        x = build.sliced(x, axis, -1, -END, x.shape[axis], -1)
    return x


@rule(rearrange.repeat)
def _repeat(x: Value, *counts: Any, repeats: Any) -> Value:
    times = sizes_of(counts, repeats)
    x = build.reshape(x, (1,) * (len(times) - x.rank) + x.shape)
    return node("Tile", x, times, shape=list(map(operator.mul, times, x.shape))) if times else x


@rule(rearrange.repeat_interleave)
def _repeat_interleave(x: Value, repeats: Any, dim: int | None) -> Value:
    if repeats is None or (isinstance(repeats, Value) and repeats.data is None):
        refuse_op("with counts that come from the input")
    x = _flatten(x, 0, -1) if dim is None else x
    axis = axis_of(x, dim or 0)
    if isinstance(repeats, Value) and repeats.data is not None and repeats.data.size > 1:
        return build.gather(x, axis, np.arange(repeats.data.size).repeat(repeats.data).tolist())
    size, count = x.shape[axis], size_of(repeats)
    copies = build.expand(build.unsqueeze(x, axis + 1), replaced(x.shape, axis, size, count))
    return build.reshape(copies, replaced(x.shape, axis, size * count))


def _triangle(x: Value, diagonal: Any, upper: int) -> Value:
    return node(
        "Trilu", x if x.kind.kind == "f" else cast(x, INT64), size_of(diagonal), upper=upper
    )


rule(rearrange.tril)(lambda x, diagonal: _triangle(x, diagonal, 0))
rule(rearrange.triu)(lambda x, diagonal: _triangle(x, diagonal, 1))


@rule(rearrange.pad)
def pad(x: Value, sides: Any, mode: str, value: Any) -> Value:
    sides = sizes_of(sides) + [0] * (2 * x.rank - len(sides))
    before, after = sides[-2::-2], sides[::-2]
    if all(same(side, 0) for side in sides):
        return x
    if mode != "constant" and any(side < 0 for side in sides):
        refuse_op(f"that crops in mode {mode!r}")
    if mode == "circular":
        for axis, (size, a, b) in enumerate(zip(x.shape, before, after, strict=True)):
            parts = [build.narrow(x, axis, size - a, a), x, build.narrow(x, axis, 0, b)]
            x = build.concat([part for part in parts if not same(part.shape[axis], 0)], axis)
        return x
    shape = [sum(sizes) for sizes in zip(x.shape, before, after, strict=True)]
    filler = widened(cast(0 if value is None or mode != "constant" else value, x.kind))
    mode = "edge" if mode == "replicate" else mode
    return cast(node("Pad", widened(x), before + after, filler, shape=shape, mode=mode), x.kind)


@rule(patches.pixel_shuffle)
def _pixel_shuffle(x: Value, factor: int) -> Value:
    *batch, channels, height, width = x.shape
    images = build.reshape(x, (math.prod(batch), channels, height, width))
    new = (channels // factor**2, height * factor, width * factor)
    y = node("DepthToSpace", images, shape=(images.shape[0], *new), blocksize=factor, mode="CRD")
    return build.reshape(y, (*batch, *new))
