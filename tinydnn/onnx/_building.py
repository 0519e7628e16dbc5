"""Small pieces of graph that many rules share, each with its result's shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinydnn._core import dtype as DType
from tinydnn.onnx._graph import (
    BOOL,
    FLOAT32,
    INT64,
    Kind,
    Value,
    broadcast,
    cast,
    constant,
    each,
    graph,
    integers,
    measured,
    node,
    widened,
)  # fmt: skip
from tinydnn.onnx._sizes import Int, Symbol, least, same

END = 2**63 - 1  # a slice that ends here takes all the rest


def kind_of(dtype: DType) -> Kind:
    """Few engines compute in bfloat16, so the file has float32, which holds it exactly."""
    return FLOAT32 if dtype is DType.bfloat16 else np.dtype(dtype.name)


def axis_of(x: Value, dim: Any, added: int = 0) -> int:
    return operator.index(dim) % max(x.rank + added, 1)


def axes_of(x: Value, dims: Any) -> list[int]:
    """One dim or several. None, like an empty list, means all."""
    named = dims if isinstance(dims, (tuple, list, range)) else [] if dims is None else [dims]
    return [axis_of(x, dim) for dim in named if x.rank] or list(range(x.rank))


def size_of(given: Any) -> Int:
    if isinstance(given, Value) and given.data is None and given.example is not None:
        return measured(reshape(given, ()), int(given.example))
    return given if isinstance(given, Symbol) else operator.index(given)


def sizes_of(given: Sequence[Any], by_name: Sequence[Any] | None = None) -> list[Int]:
    """The sizes of a call that takes them one by one, as one sequence, or by name."""
    if by_name is None and len(given) == 1 and isinstance(given[0], (tuple, list)):
        by_name = given[0]
    return [size_of(x) for x in (given if by_name is None else by_name)]


def replaced(shape: Sequence[Int], axis: int, *sizes: Int) -> tuple[Int, ...]:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def has_shape(x: Value, shape: Sequence[Int]) -> bool:
    return x.rank == len(shape) and all(map(same, x.shape, shape))


def is_fixed(sizes: Iterable[Int]) -> bool:
    return not any(isinstance(size, Symbol) for size in sizes)


def reshape(x: Value, shape: Sequence[Int]) -> Value:
    if has_shape(x, shape):
        return x
    if x.data is not None and is_fixed(shape):
        return constant(x.data.reshape(shape), x.name)
    # Engines fuse more when the sizes are constants: 0 keeps a size, and -1 takes what is left.
    wanted = [
        0 if not is_fixed([n]) and least(n) > 0 and same(n, old) else n
        for n, old in zip(shape, (*x.shape, *[0] * len(shape)), strict=False)
    ]
    unknown = [n for n in wanted if isinstance(n, Symbol)]
    if len(unknown) > 1 or any(same(n, 0) for n in shape):
        return node("Reshape", x, list(shape), shape=shape, allowzero=1)
    return node("Reshape", x, [-1 if isinstance(n, Symbol) else n for n in wanted], shape=shape)


def unsqueeze(x: Value, axis: int) -> Value:
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return node("Unsqueeze", x, [axis], shape=shape) if x.data is None else reshape(x, shape)


def squeeze(x: Value, *axes: int) -> Value:
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return node("Squeeze", x, list(axes), shape=shape) if axes else x


def permute(x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    if x.data is not None:
        return constant(x.data.transpose(order), x.name)
    return node("Transpose", x, shape=[x.shape[axis] for axis in order], perm=list(order))


def swap(x: Value, a: int, b: int) -> Value:
    order = list(range(x.rank))
    order[a], order[b] = order[b], order[a]
    return permute(x, order)


def expand(x: Value, shape: Sequence[Int]) -> Value:
    if has_shape(x, shape):
        return x
    old = (1,) * (len(shape) - x.rank) + x.shape
    wanted = [1 if same(size, had) else size for size, had in zip(shape, old, strict=True)]
    return node("Expand", x, wanted, shape=shape)


def full(shape: Sequence[Int], value: Any, kind: Kind) -> Value:
    if is_fixed(shape) and not isinstance(value, (Symbol, Value)):
        return cast(np.full(shape, value), kind)
    return expand(reshape(cast(value, kind), ()), shape)


def concat(parts: Sequence[Value], axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    if all(part.data is not None for part in parts):
        return constant(np.concatenate([part.data for part in parts], axis))
    shape = [
        min(sizes, key=lambda n: isinstance(n, Symbol))
        for sizes in zip(*(x.shape for x in parts), strict=True)
    ]
    shape[axis] = sum(part.shape[axis] for part in parts)
    return node("Concat", *parts, shape=shape, axis=axis)


def sliced(x: Value, axis: int, start: Int, stop: Int, length: Int, step: int = 1) -> Value:
    shape = replaced(x.shape, axis, length)
    return node("Slice", x, [start], [stop], [axis], [step], shape=shape)


def narrow(x: Value, axis: int, start: Int, length: Int) -> Value:
    return x if same(length, x.shape[axis]) else sliced(x, axis, start, start + length, length)


def gather(x: Value, axis: int, index: Any) -> Value:
    index = integers(index)
    if x.data is not None and index.data is not None:
        return constant(x.data.take(index.data, axis), x.name)
    return node("Gather", x, index, shape=replaced(x.shape, axis, *index.shape), axis=axis)


def arange(count: Int) -> Value:
    if is_fixed([count]) and count <= 4096:
        return constant(np.arange(count, dtype=INT64))
    return node("Range", 0, count, 1, shape=(count,), kind=INT64)


def where(condition: Value, a: Any, b: Any, kind: Kind | None = None) -> Value:
    kind = kind or next(x.kind for x in (a, b) if isinstance(x, Value))
    a, b = widened(cast(a, kind)), widened(cast(b, kind))
    shape = broadcast(condition.shape, a.shape, b.shape)
    return cast(node("Where", cast(condition, BOOL), a, b, shape=shape, kind=a.kind), kind)


def reduce(op: str, x: Value, dims: Any, keepdim: bool = False) -> Value:
    axes = axes_of(x, dims)
    if not axes:
        return each("Abs", x) if op in ("L1", "L2") else x
    if op == "Mean" and any(least(x.shape[axis]) < 1 for axis in axes):  # of nothing it is NaN
        return reduce("Sum", x, axes, keepdim) / math.prod(x.shape[axis] for axis in axes)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes]
    settings = {"shape": shape, "keepdims": int(bool(keepdim))}
    if op == "Sum" or graph().opset >= 18:
        return cast(node("Reduce" + op, widened(x), axes, **settings), x.kind)  # type: ignore[arg-type]
    return cast(node("Reduce" + op, widened(x), axes=axes, **settings), x.kind)  # type: ignore[arg-type]


def matmul(a: Value, b: Value) -> Value:
    batch = broadcast(a.shape[:-2], b.shape[:-2])
    return node("MatMul", a, b, shape=(*batch, *a.shape[-2:-1], *b.shape[-1:] * (b.rank > 1)))


def positions(x: Value) -> Value:
    """Where each element comes in row-major order."""
    return reshape(arange(math.prod(x.shape)), x.shape)


def scatter(x: Value, axis: int, index: Value, values: Value, reduction: str = "none") -> Value:
    values = widened(expand(cast(values, x.kind), index.shape))
    result = node("ScatterElements", widened(x), index, values, axis=axis, reduction=reduction)
    return cast(result, x.kind)


def written_at(x: Value, places: Value, values: Value, reduction: str = "none") -> Value:
    """`x` with `values` at some of its ``positions``."""
    flat = (reshape(v, (math.prod(v.shape),)) for v in (x, places, expand(values, places.shape)))
    return reshape(scatter(next(flat), 0, next(flat), next(flat), reduction), x.shape)
