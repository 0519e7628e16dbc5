"""Joining tensors and cutting them apart. Each is the other's gradient."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.tape import mark_as_view, record_multi
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import axis_of, numpy_keywords, unwrap
from tinydnn._ops.creation import zeros
from tinydnn._ops.views import unsqueeze

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


_array_of, _shape_of = operator.attrgetter("_array"), operator.attrgetter("shape")


def _arrays(op: str, tensors: Sequence[Tensor]) -> list[Array]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{op}: expected a list or tuple of tensors, got {type(tensors).__name__}")
    try:
        return [*map(_array_of, tensors)]
    except AttributeError:
        return [unwrap(op, tensor) for tensor in tensors]  # which names the wrong one


def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Join tensors along a dim that they have. `axis` is NumPy's name for `dim`."""
    dim = dim if axis is None else axis
    arrays = _arrays("cat", tensors)
    shapes = [*map(_shape_of, arrays)]
    if (0,) in shapes or type(dim) is not int:
        # Programs start from tensor([]) and append to it, whatever the shape of what they append.
        model = next((array for array in arrays if array.shape != (0,)), None)
        dim = axis_of("cat", model, dim) if model else 0
        if model and model.ndim > 1 and (0,) in shapes:
            nothing = model.slice(dim, 0, 0, 1).shape
            return cat(
                [each.view(nothing) if each.shape == (0,) else each for each in tensors], dim
            )
    return record_multi("cat", (_core.concat(arrays, dim),), tensors, _uncat, shapes, dim)[0]


def _uncat(
    grads: Sequence[Tensor], _: object, shapes: Sequence[Sequence[int]], dim: int
) -> Sequence[Tensor]:
    return split(grads[0], [shape[dim] for shape in shapes], dim)


@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dim."""
    arrays = _arrays("stack", tensors)
    if not arrays:
        raise RuntimeError("stack: expected at least one tensor")
    for index, array in enumerate(arrays):
        if array.shape != arrays[0].shape:
            raise RuntimeError(
                f"stack: tensor {index} has shape {array.shape}, but the first has shape "
                f"{arrays[0].shape}"
            )
    axis = _core.wrap_dim("stack", dim, arrays[0].ndim + 1)
    out = _core.contiguous(_core.concat([array.unsqueeze(axis) for array in arrays], axis))
    return record_multi("stack", (out,), tensors, lambda grads, _: unbind(grads[0], axis))[0]


def _rejoin(
    grads: Sequence[Tensor | None],
    needs: Sequence[bool],
    shapes: Sequence[Sequence[int]],
    dtype: dtype,
    axis: int,
    stacked: bool,
) -> list[Tensor]:
    pieces = [
        zeros(shape, dtype=dtype) if grad is None else grad
        for grad, shape in zip(grads, shapes, strict=True)
    ]
    return [cat([unsqueeze(piece, axis) for piece in pieces] if stacked else pieces, axis)]


def _pieces(name: str, input: Tensor, arrays: list[Array], axis: int) -> tuple[Tensor, ...]:
    if not arrays:
        return ()
    shapes = [array.shape for array in arrays]
    pieces = record_multi(
        name, arrays, (input,), _rejoin, shapes, input.dtype, axis, name == "unbind"
    )
    for piece in pieces if input._array.is_float else ():
        mark_as_view(piece, input)
    return tuple(pieces)


def _axis_to_cut(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    array = unwrap(op, input)
    if array.ndim == 0:
        raise (IndexError if op == "unbind" else RuntimeError)(f"{op}: a 0-d tensor has no dims")
    axis = axis_of(op, array, dim)
    return axis, array.shape[axis]


@numpy_keywords
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Cut into views of one size (the last may be shorter), or of the listed sizes."""
    axis, size = _axis_to_cut("split", tensor, dim)
    if isinstance(split_size_or_sections, Sequence):
        lengths = [operator.index(length) for length in split_size_or_sections]
        if any(length < 0 for length in lengths):
            raise RuntimeError(f"split: sizes {lengths} must not be negative")
        if sum(lengths) != size:
            raise RuntimeError(
                f"split: sizes {lengths} add up to {sum(lengths)}, but dim {dim} of shape "
                f"{tuple(tensor.shape)} has {size}"
            )
    else:
        step = operator.index(split_size_or_sections)
        if step < 0 or (step == 0 and size):
            raise RuntimeError(f"split: cannot cut a dim of size {size} into pieces of {step}")
        whole, rest = divmod(size, step or 1)
        lengths = [step] * whole + [rest] * (rest > 0 or not whole)
    starts = itertools.accumulate(lengths, initial=0)
    arrays = [tensor._array.slice(axis, *span, 1) for span in zip(starts, lengths, strict=False)]
    return _pieces("split", tensor, arrays, axis)


@numpy_keywords
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` views of one size (the last may be shorter)."""
    _, size = _axis_to_cut("chunk", input, dim)
    if chunks < 1:
        raise RuntimeError(f"chunk: chunks must be at least 1, got {chunks}")
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@numpy_keywords
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The views at each index along `dim`."""
    axis, size = _axis_to_cut("unbind", input, dim)
    places = list(range(size))  # which fails at once if there are too many
    return _pieces("unbind", input, [input._array.select(axis, i) for i in places], axis)
