"""Products that are a reshaping of ``matmul`` or of ``mul``."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._ops.arguments import axis_of, numpy_keywords, unwrap
from tinydnn._ops.join import stack
from tinydnn._ops.linalg import bmm, matmul, mv, outer
from tinydnn._ops.precision import in_float16, lowered, through_float32

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _added(
    input: Tensor, a: Tensor, b: Tensor, times: Callable[..., Tensor], beta: float, alpha: float
) -> Tensor:
    if alpha != 1 and not mode.autocast and in_float16(input, a, b):
        return through_float32(_added, input, a, b, times, beta, alpha)
    product = times(a, b)
    input = input.expand(product.shape)  # it may not make the result larger
    product = product if alpha == 1 else product * alpha
    return product.add(input, alpha=beta) if beta else product


@replayed
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """``beta * input + alpha * batch1 @ batch2``, for batches of matrices."""
    return _added(lowered(input) if mode.autocast else input, batch1, batch2, bmm, beta, alpha)


@replayed
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """``beta * input + alpha * mat @ vec``"""
    return _added(input, mat, vec, mv, beta, alpha)


@replayed
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """``beta * input + alpha * outer(vec1, vec2)``"""
    return _added(input, vec1, vec2, outer, beta, alpha)


@replayed
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` dims of `a` and the first of `b`, or over two lists."""
    left, right = unwrap("tensordot", a), unwrap("tensordot", b)
    dims = dims if isinstance(dims, (int, Sequence)) else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(left.ndim, right.ndim):
            raise RuntimeError(f"tensordot: shapes {left.shape} and {right.shape} lack {dims} dims")
        dims = range(-dims, 0), range(dims)
    mine = [axis_of("tensordot", left, dim) for dim in dims[0]]
    theirs = [axis_of("tensordot", right, dim) for dim in dims[1]]
    if len(mine) != len(theirs):
        raise RuntimeError(f"tensordot: the lists of dims {mine} and {theirs} differ in length")
    for i, j in zip(mine, theirs, strict=True):
        if a.shape[i] != b.shape[j] and 1 not in (a.shape[i], b.shape[j]):
            raise RuntimeError(
                f"tensordot: dim {i} of shape {left.shape} does not match dim {j} of {right.shape}"
            )
        if a.shape[i] != b.shape[j]:  # a size of 1 is broadcast
            a, b = a.sum(i, True, dtype=a.dtype), b.sum(j, True, dtype=b.dtype)
    rows = [axis for axis in range(left.ndim) if axis not in mine]
    columns = [axis for axis in range(right.ndim) if axis not in theirs]
    before, after = [left.shape[i] for i in rows], [right.shape[i] for i in columns]
    depth = math.prod(a.shape[i] for i in mine)
    a = a.permute(rows + mine).reshape(math.prod(before), depth)
    b = b.permute(theirs + columns).reshape(depth, math.prod(after))
    return matmul(a, b).view(before + after)


def inner(input: Tensor, other: Tensor) -> Tensor:
    """The dot products along the last dim, for every pair of vectors."""
    if not (unwrap("inner", input).ndim and unwrap("inner", other).ndim):
        return input * other
    if input.size(-1) != other.size(-1):
        raise RuntimeError(
            f"inner: the last dims of shapes {tuple(input.shape)} and {tuple(other.shape)} differ"
        )
    return tensordot(input, other, ((-1,), (-1,)))


@replayed
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    shapes = unwrap("kron", input).shape, unwrap("kron", other).shape
    a, b = ((1,) * (max(map(len, shapes)) - len(shape)) + shape for shape in shapes)
    blocks = input.reshape([n for size in a for n in (size, 1)])
    product = blocks * other.reshape([n for size in b for n in (1, size)])
    return product.reshape([m * n for m, n in zip(a, b, strict=True)])


@replayed
@numpy_keywords
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross products along `dim`, by default the first of size 3."""
    first, second = unwrap("cross", input).shape, unwrap("cross", other).shape
    dim = first.index(3) if dim is None and 3 in first else dim
    if dim is None or len(first) != len(second) or not input.size(dim) == other.size(dim) == 3:
        raise RuntimeError(f"cross: shapes {first} and {second} do not share a dim of size 3")
    _core.broadcast_shapes("cross", first, second)
    a, b = input.unbind(dim), other.unbind(dim)
    return stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], dim)
