"""Views with strides of the caller's choosing, which may overlap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.tape import record, record_view, wrap
from tinydnn._core import Array
from tinydnn._ops.arguments import axis_of, unwrap
from tinydnn._ops.creation import ones
from tinydnn._ops.indexing import take, untake
from tinydnn._types import integers

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

_Place = tuple[Sequence[int], Sequence[int], int]  # a shape, its strides and an offset


def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Any view of the memory. The offset counts from the storage's start, not from `input`."""
    array = unwrap("as_strided", input)
    shift = 0 if storage_offset is None else storage_offset - array.offset
    view = array.as_strided(integers("as_strided", size), integers("as_strided", stride), shift)
    window = view.shape, view.strides, max(shift, 0)
    own = array.shape, array.strides, max(-shift, 0)
    return record_view("as_strided", view, input, _unstrided, window, own)


def _unstrided(grad: Tensor, window: _Place, own: _Place) -> Tensor:
    """Add up the gradient in memory's order. Input elements with one address share theirs."""
    extent = 1 + max(
        offset + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
        for shape, strides, offset in (window, own)
    )
    addresses = _core.iota(extent)
    written, read = wrap(addresses.as_strided(*window)), wrap(addresses.as_strided(*own))
    total = untake(grad, (extent,), written)
    if not read._array.is_dense():
        total = total / untake(ones((), dtype=grad.dtype), (extent,), read).clamp_(min=1)
    return take(total, read)


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """The view of windows of `size` elements, `step` apart along a dim, as a new last dim."""
    array = unwrap("unfold", input)
    axis = axis_of("unfold", array, dimension)
    if not array.ndim:
        return unfold(input.view(1), 0, size, step)[0]
    if not 0 <= size <= array.shape[axis] or step < 1:
        raise RuntimeError(
            f"unfold: dim {dimension} of shape {array.shape} has no windows of size {size} and "
            f"step {step}"
        )
    view = _windows(array, axis, size, step)
    return record_view("unfold", view, input, _refold, array.shape, axis, step)


def _windows(array: Array, axis: int, size: int, step: int) -> Array:
    shape, strides = [*array.shape, size], [*array.strides, array.strides[axis]]
    shape[axis], strides[axis] = (shape[axis] - size) // step + 1, strides[axis] * step
    return array.as_strided(shape, strides, 0)


def _refold(grad: Tensor, shape: Sequence[int], axis: int, step: int) -> Tensor:
    whole, given = grad.new_zeros(shape)._array, grad._array
    size, last = given.shape[-1], given.ndim - 1
    windows = _windows(whole, axis, size, step)
    # Each pass adds parts that do not overlap: one window, or `step` elements of every window.
    by_window = given.shape[axis] * step < size
    along, length, end = (axis, 1, given.shape[axis]) if by_window else (last, step, size)
    for start in range(0, end, length):
        part, term = (x.slice(along, start, min(length, end - start), 1) for x in (windows, given))
        _core.add(part, term, part)
    return record("unfold", whole, (grad, unfold, axis, size, step))
