"""Other shapes over the same memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._aliasing import record_view
from tinydnn._core import Array
from tinydnn._ops.arguments import Dims, axis_of, dim_list, numpy_keywords, unwrap
from tinydnn._tape import record
from tinydnn._types import sizes

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _reshaped(name: str, input: Tensor, array: Array) -> Tensor:
    old = input._array
    if array.shares_storage(old):
        return record_view(name, array, input, reshape, old.shape)
    return record(name, array, (input, reshape, old.shape))


def view(input: Tensor, *shape: int | Sequence[int], size: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape, without a copy. One size may be -1."""
    return _reshaped("view", input, unwrap("view", input).view(sizes(shape, size)))


def reshape(
    input: Tensor, *size: int | Sequence[int], shape: Sequence[int] | None = None
) -> Tensor:
    """Like ``view``, but copies where the strides allow no view."""
    return _reshaped("reshape", input, unwrap("reshape", input).reshape(sizes(size, shape)))


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dims from `start_dim` to `end_dim` into one."""
    array = unwrap("flatten", input)
    first, last = axis_of("flatten", array, start_dim), axis_of("flatten", array, end_dim)
    if first > last:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    shape = array.shape
    merged = math.prod(shape[first : last + 1])
    return reshape(input, (*shape[:first], merged, *shape[last + 1 :]))


@numpy_keywords
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dims of size 1, or those of them that `dim` names."""
    array = unwrap("squeeze", input)
    named = [axis_of("squeeze", array, each) for each in dim_list(dim)]
    shape = [
        size
        for axis, size in enumerate(array.shape)
        if size != 1 or (dim is not None and axis not in named)
    ]
    return _reshaped("squeeze", input, array.view(shape))


@numpy_keywords
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dim of size 1."""
    return _reshaped("unsqueeze", input, unwrap("unsqueeze", input).unsqueeze(dim))


def permute(
    input: Tensor, *order: int | Sequence[int], dims: Sequence[int] | None = None
) -> Tensor:
    """Reorder the dims."""
    dims = tuple(sizes(order, dims))
    return record_view("permute", unwrap("permute", input).permute(dims), input, _unpermute, dims)


def _unpermute(grad: Tensor, dims: Sequence[int]) -> Tensor:
    return permute(grad, sorted(range(len(dims)), key=lambda axis: dims[axis] % len(dims)))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dims."""
    out = unwrap("transpose", input).transpose(dim0, dim1)
    return record_view("transpose", out, input, transpose, dim0, dim1)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. Vectors and scalars stay as they are."""
    if unwrap("t", input).ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dims, got shape {tuple(input.shape)}")
    return transpose(input, 0, -1)


def expand(input: Tensor, *shape: int | Sequence[int], size: Sequence[int] | None = None) -> Tensor:
    """Repeat dims of size 1 without a copy. -1 keeps a size."""
    return record_view("expand", unwrap("expand", input).expand(sizes(shape, size)), input, None)


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape that tensors of these shapes broadcast to."""
    result: tuple[int, ...] = ()
    for shape in shapes:
        result = _core.broadcast_shapes("broadcast_shapes", result, shape)
    return result
