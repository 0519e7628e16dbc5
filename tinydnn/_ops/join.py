"""Joining tensors and cutting them apart. Each is the other's gradient."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import mark_as_views, record_multi
from tinydnn._core import Array
from tinydnn._ops.arguments import axis_of, numpy_keywords, unwrap
from tinydnn._ops.creation import zeros_like
from tinydnn._ops.destination import into
from tinydnn._ops.views import unsqueeze

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _arrays(op: str, tensors: Sequence[Tensor]) -> list[Array]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{op}: expected a list or tuple of tensors, got {type(tensors).__name__}")
    return [unwrap(op, tensor) for tensor in tensors]


def cat(
    tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """Concatenate tensors along an existing dim. `axis` is NumPy's name for `dim`."""
    if out is not None:
        return into("cat", out, cat(tensors, dim, axis=axis))
    dim = dim if axis is None else axis
    if joined := _core.concat_tensors(tensors, dim):
        return record_multi("cat", joined[:1], tensors, _uncat, joined[1], dim)[0]
    arrays = _arrays("cat", tensors)
    # Programs start from tensor([]) and append to it, whatever the shape of what they append.
    model = next((array for array in arrays if array.shape != (0,)), None)
    dim = axis_of("cat", model, dim) if model else 0
    if model and model.ndim > 1 and any(array.shape == (0,) for array in arrays):
        nothing = model.slice(dim, 0, 0, 1).shape
        tensors = [each.view(nothing) if each.shape == (0,) else each for each in tensors]
        arrays = _arrays("cat", tensors)
    result = _core.concat(arrays, dim)
    return record_multi("cat", (result,), tensors, _uncat, [x.shape[dim] for x in arrays], dim)[0]


def _uncat(grads: Sequence[Any], _: object, sizes: Sequence[int], dim: int) -> Sequence[Tensor]:
    return split(grads[0], sizes, dim)


def stack(
    tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """Join tensors of one shape along a new dim. `axis` is NumPy's name for `dim`."""
    if out is not None:
        return into("stack", out, stack(tensors, dim, axis=axis))
    dim = dim if axis is None else axis
    arrays = _arrays("stack", tensors)
    if not arrays:
        raise RuntimeError("stack: expected at least one tensor")
    axis = _core.wrap_dim("stack", dim, arrays[0].ndim + 1)
    result = _core.stack(arrays, axis)
    return record_multi("stack", (result,), tensors, _unstack, axis)[0]


def _unstack(grads: Sequence[Any], _: object, axis: int) -> Sequence[Tensor]:
    return unbind(grads[0], axis)


def _rejoin(
    grads: Sequence[Tensor | None], _: object, axis: int, lengths: Sequence[int] | None
) -> list[Tensor]:
    """The gradient of a split into these lengths, or without them of an unbind."""
    model = next(grad for grad in grads if grad is not None)
    if lengths is None:
        return [cat([unsqueeze(zeros_like(model) if g is None else g, axis) for g in grads], axis)]
    before, after = model.shape[:axis], model.shape[axis + 1 :]
    pieces = [
        model.new_zeros(*before, length, *after) if grad is None else grad
        for grad, length in zip(grads, lengths, strict=True)
    ]
    return [cat(pieces, axis)]


def _pieces(
    name: str, input: Tensor, arrays: list[Array], axis: int, lengths: Sequence[int] | None
) -> tuple[Tensor, ...]:
    pieces = record_multi(name, arrays, (input,), _rejoin, axis, lengths)
    if input._array.is_float:
        mark_as_views(pieces, input, True)
    return tuple(pieces)


def _split(input: Tensor, axis: int, lengths: Sequence[int]) -> tuple[Tensor, ...]:
    array, arrays, start = input._array, [], 0
    for length in lengths:
        arrays.append(array.slice(axis, start, length, 1))
        start += length
    return _pieces("split", input, arrays, axis, lengths)


def _even_lengths(size: int, step: int) -> list[int]:
    whole, rest = divmod(size, step or 1)
    return [step] * whole + [rest] * (rest > 0 or not whole)


def _axis_to_cut(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    array = unwrap(op, input)
    if not (shape := array.shape):
        raise (IndexError if op == "unbind" else RuntimeError)(f"{op}: a 0-d tensor has no dims")
    axis = axis_of(op, array, dim)
    return axis, shape[axis]


@replayed
@numpy_keywords
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Cut into views of one size (the last may be shorter), or of the listed sizes."""
    axis, size = _axis_to_cut("split", tensor, dim)
    if type(split_size_or_sections) is not int and isinstance(split_size_or_sections, Sequence):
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
        lengths = _even_lengths(size, step)
    return _split(tensor, axis, lengths)


@replayed
@numpy_keywords
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` views of one size (the last may be shorter)."""
    axis, size = _axis_to_cut("chunk", input, dim)
    if chunks < 1:
        raise RuntimeError(f"chunk: chunks must be at least 1, got {chunks}")
    return _split(
        input,
        axis,
        _even_lengths(size, -(-size // operator.index(chunks))) if size else [0] * chunks,
    )


@replayed
@numpy_keywords
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The views at each index along `dim`."""
    axis, size = _axis_to_cut("unbind", input, dim)
    places = list(range(size))  # which fails at once if there are too many
    return _pieces("unbind", input, [input._array.select(axis, i) for i in places], axis, None)
