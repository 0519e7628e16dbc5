"""Other shapes over the same memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import record, record_view
from tinydnn._core import Array
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import Dims, axis_of, common_shape, dim_list, numpy_keywords, unwrap
from tinydnn._ops.storage import reinterpret
from tinydnn._types import as_dtype, sizes

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _reshaped(name: str, input: Tensor, array: Array) -> Tensor:
    old = input._array
    if array.shares_storage(old):
        return record_view(name, array, input, reshape, old.shape)
    return record(name, array, (input, reshape, old.shape))


def view(
    input: Tensor, *shape: Any, size: Sequence[int] | None = None, dtype: DType | None = None
) -> Tensor:
    """The same elements in another shape, without a copy. One size may be -1.

    Given a dtype instead of a shape, it reinterprets the same bits as that dtype, with no gradient.
    """
    array = unwrap("view", input)
    if dtype is not None or (shape and type(shape[0]) is DType):
        if len(shape) + (size is not None) + (dtype is not None) > 1:
            raise TypeError("view: expected either a shape or a dtype")
        return reinterpret(input, as_dtype(dtype or shape[0]))
    return record_view("view", array.view(sizes("view", shape, size)), input, reshape, array.shape)


def reshape(
    input: Tensor, *size: int | Sequence[int], shape: Sequence[int] | None = None
) -> Tensor:
    """Like ``view``, but copies where the strides allow no view."""
    return _reshaped(
        "reshape", input, unwrap("reshape", input).reshape(sizes("reshape", size, shape))
    )


@replayed
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dims from `start_dim` to `end_dim` into one."""
    array = unwrap("flatten", input)
    shape = array.shape
    if end_dim == -1 and type(start_dim) is int and 0 <= start_dim < len(shape) and 0 not in shape:
        return _reshaped("reshape", input, array.reshape((*shape[:start_dim], -1)))
    first, last = axis_of("flatten", array, start_dim), axis_of("flatten", array, end_dim)
    if first > last:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    merged = (math.prod(shape[first : last + 1]),)
    return _reshaped("reshape", input, array.reshape(shape[:first] + merged + shape[last + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """The elements as one contiguous vector."""
    return reshape(input, -1).contiguous()


@numpy_keywords
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dims of size 1, or those of them that `dim` names."""
    array = unwrap("squeeze", input)
    old = array.shape
    named = (
        [axis_of("squeeze", array, each) for each in dim_list("squeeze", dim)]
        if dim is not None
        else range(len(old))
    )
    shape = []
    for axis, size in enumerate(old):
        if size != 1 or axis not in named:
            shape.append(size)
    return record_view("squeeze", array.view(shape), input, reshape, old)


@numpy_keywords
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dim of size 1."""
    array = unwrap("unsqueeze", input)
    return record_view("unsqueeze", array.unsqueeze(dim), input, reshape, array.shape)


def permute(
    input: Tensor, *order: int | Sequence[int], dims: Sequence[int] | None = None
) -> Tensor:
    """Reorder the dims."""
    dims = tuple(sizes("permute", order, dims))
    return record_view("permute", unwrap("permute", input).permute(dims), input, _unpermute, dims)


def _unpermute(grad: Tensor, dims: Sequence[int]) -> Tensor:
    return permute(grad, sorted(range(len(dims)), key=lambda axis: dims[axis] % len(dims)))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dims."""
    out = unwrap("transpose", input).transpose(dim0, dim1)
    return record_view("transpose", out, input, transpose, dim0, dim1)


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """``transpose``, with NumPy's names."""
    return transpose(input, axis0, axis1)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. Vectors and scalars stay as they are."""
    if unwrap("t", input).ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dims, got shape {tuple(input.shape)}")
    return transpose(input, 0, -1)


def expand(input: Tensor, *shape: int | Sequence[int], size: Sequence[int] | None = None) -> Tensor:
    """Repeat dims of size 1 without a copy. -1 keeps a size."""
    return record_view(
        "expand", unwrap("expand", input).expand(sizes("expand", shape, size)), input, None
    )


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape that tensors of these shapes broadcast to."""
    result: tuple[int, ...] = ()
    for shape in shapes:
        result = common_shape("broadcast_shapes", result, shape)
    return result


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """``view`` in another tensor's shape."""
    return view(input, unwrap("view_as", other).shape)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """``reshape`` to another tensor's shape."""
    return reshape(input, unwrap("reshape_as", other).shape)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """``expand`` to another tensor's shape."""
    return expand(input, unwrap("expand_as", other).shape)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Each tensor, expanded to the shape that they all broadcast to."""
    shape = broadcast_shapes(*(unwrap("broadcast_tensors", each).shape for each in tensors))
    return tuple(expand(each, shape) for each in tensors)


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dim into several. One size may be -1."""
    array = unwrap("unflatten", input)
    axis = axis_of("unflatten", array, dim)
    if -1 in sizes and not array.numel:  # the other dims would hide what it stands for
        sizes = _core.empty((), array.dtype).expand(array.shape[axis : axis + 1]).view(sizes).shape
    return view(input, (*array.shape[:axis], *sizes, *array.shape[axis + 1 :]))


def movedim(
    input: Tensor,
    source: int | list[int] | tuple[int, ...],
    destination: int | list[int] | tuple[int, ...],
) -> Tensor:
    """Move one dim, or several, to other places."""
    array = unwrap("movedim", input)
    if isinstance(source, (tuple, list)) or isinstance(destination, (tuple, list)):
        old, new = (
            [axis_of("movedim", array, dim) for dim in dim_list("movedim", each)]
            for each in (source, destination)
        )
        if not len(old) == len(new) == len(set(old)) == len(set(new)):
            raise RuntimeError(f"movedim: cannot move dims {source} to {destination}")
        others = (axis for axis in range(array.ndim) if axis not in old)
        return permute(
            input, [old[new.index(i)] if i in new else next(others) for i in range(array.ndim)]
        )
    order = list(range(array.ndim))
    moved = order.pop(axis_of("movedim", array, source))
    order.insert(axis_of("movedim", array, destination), moved)
    return permute(input, order)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The view of a diagonal of two dims, as the last dim."""
    array = unwrap("diagonal", input)
    axes = axis_of("diagonal", array, dim1), axis_of("diagonal", array, dim2)
    if axes[0] == axes[1]:
        raise RuntimeError(f"diagonal: dims {dim1} and {dim2} are the same")
    out = _diagonal_of(array, offset, *axes)
    return record_view("diagonal", out, input, _undiagonal, array.shape, offset, *axes)


def _diagonal_of(array: Array, offset: int, rows: int, columns: int) -> Array:
    shape, strides = array.shape, array.strides
    top, left = max(-offset, 0), max(offset, 0)
    others = [axis for axis in range(array.ndim) if axis not in (rows, columns)]
    return array.as_strided(
        [*(shape[axis] for axis in others), max(min(shape[rows] - top, shape[columns] - left), 0)],
        [*(strides[axis] for axis in others), strides[rows] + strides[columns]],
        top * strides[rows] + left * strides[columns],
    )


def _undiagonal(grad: Tensor, shape: Sequence[int], *place: int) -> Tensor:
    whole = grad.new_zeros(shape)._array
    _core.copy_into(_diagonal_of(whole, *place), grad._array)
    return record("diagonal", whole, (grad, diagonal, *place))


def reshaping_in_place(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of a view op that changes the tensor itself."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        tracked = begin_write(op.__name__ + "_", input)
        result = op(input, *args, **kwargs)
        if input._node and not input._node._is_leaf and not tracked:
            raise RuntimeError(f"{op.__name__}_: a tensor on the tape needs gradients on for this")
        input._become_array(result._array)
        input._grad = None
        if tracked:
            input._node = result._node
        return input

    method.__doc__ = f"``{op.__name__}``, in place."
    return method
