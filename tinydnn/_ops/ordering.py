"""Sorting, searching and counting."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, record, wrap
from tinydnn._core import Array, dtype
from tinydnn._ops.along import take_along, untake_along
from tinydnn._ops.arguments import numpy_keywords, operand, unwrap
from tinydnn._ops.creation import full, linspace, ones
from tinydnn._ops.destination import into
from tinydnn._ops.from_data import as_tensor, converted
from tinydnn._ops.indexing import true_positions
from tinydnn._ops.reduction import ValuesIndices, among_ties

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


@replayed
@numpy_keywords
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along `dim`. Ties always keep their order; NaN is the largest."""
    array = unwrap("argsort", input)
    count = input.size(dim) if array.ndim else 1
    return wrap(_core.argsort(array, dim, count, bool(descending)))


def _picked(op: str, input: Tensor, dim: int, indices: Tensor) -> ValuesIndices:
    values = take_along(input, op, dim, indices) if input.ndim else input.clone()
    return ValuesIndices(values, indices)


@replayed
@numpy_keywords
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> ValuesIndices:
    """The values in sorted order along `dim`, and their indices."""
    return _picked("sort", input, dim, argsort(input, dim, descending))


@replayed
@numpy_keywords
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesIndices:
    """The `k` largest (or smallest) values along `dim`, in order, and their indices."""
    order = _core.argsort(unwrap("topk", input), dim, k, bool(largest))
    return _picked("topk", input, dim, wrap(order))


@replayed
@numpy_keywords
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median; along `dim`, ``(values, indices)``. A NaN makes it NaN."""
    if dim is None and not input.numel() and input.is_floating_point():
        return input.sum() * math.nan
    if dim is None:
        middle = median(input.detach().reshape(-1), 0).values
        return record("median", middle._array, (input, among_ties, "median", input, RESULT, ()))
    found = _picked("median", input, dim, wrap(_core.argmedian(unwrap("median", input), dim)))
    return found if keepdim else ValuesIndices(*(each.squeeze(dim) for each in found))


@replayed
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in a sorted last dim: before its equals, or after them.

    `sorter` holds the indices that sort a sequence which is not in order.
    """
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(
            f"searchsorted: side {side!r} is not 'left' or 'right', or contradicts right={right}"
        )
    if sorter is not None:
        if sorter.shape != sorted_sequence.shape:
            raise RuntimeError(
                f"searchsorted: sorter must have shape {tuple(sorted_sequence.shape)}"
            )
        sorted_sequence = take_along(sorted_sequence, "searchsorted", -1, sorter)
    rows = unwrap("searchsorted", sorted_sequence)
    if isinstance(input, (list, tuple)):
        input = as_tensor(input, rows.dtype if rows.is_float else None)
    values = operand("searchsorted", input)
    kind = _core.result_type(rows, values)
    if not kind.is_floating_point:  # a value may lie outside the range of the sequence's dtype
        kind = dtype.int64
    if not isinstance(values, Array):
        values = full((), values, dtype=dtype.float64 if isinstance(values, float) else None)._array
    places = _core.searchsorted(rows, converted(values, kind), bool(right) or side == "right")
    return wrap(converted(places, dtype.int32) if out_int32 else places)


def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """The index of each element that is not zero: as rows, or as a tensor for each dim."""
    array = unwrap("nonzero", input)
    if out is not None:
        if as_tuple:
            raise TypeError("nonzero: as_tuple cannot go with out=")
        return into("nonzero", out, nonzero(input))
    if as_tuple:
        return tuple(true_positions(input if array.ndim else input.view(1)))
    return wrap(_core.nonzero(array, False))


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up appears, or the sum of its weights."""
    array = unwrap("bincount", input)
    if array.is_float or array.ndim != 1 or (array.numel and _extreme(array, False) < 0):
        raise RuntimeError(
            f"bincount: expected a vector of integers from 0 up, got {array.dtype.name} of shape "
            f"{array.shape}"
        )
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"bincount: got {tuple(weights.shape)} weights for {array.shape} values")
    if weights is not None and weights.dtype is not dtype.float32:
        weights = weights.double()
    size = max(_extreme(array, True) + 1 if array.numel else 0, minlength)
    terms = ones((), dtype=dtype.int64) if weights is None else weights
    return untake_along(terms, "bincount", 0, input.long(), (size,))


def _extreme(array: Array, largest: bool) -> int:
    return int(_core.extreme(array, (), False, largest).item())


class Histogram(NamedTuple):
    """What fell into each bin, and the bins' edges."""

    hist: Tensor
    bin_edges: Tensor


def histogram(
    input: Tensor,
    bins: int = 100,
    *,
    range: tuple[float, float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """Count the elements in equal bins over `range`, or from the least to the greatest."""
    if not unwrap("histogram", input).is_float or not isinstance(bins, int) or bins < 1:
        raise RuntimeError(
            f"histogram: expected floats and a count of bins, got {input.dtype.name} and {bins}"
        )
    values = input.detach().reshape(-1)
    low, high = map(float, range or ((values.min(), values.max()) if len(values) else (0, 1)))
    if not -math.inf < low <= high < math.inf:
        raise RuntimeError(f"histogram: the range from {low} to {high} is not finite and rising")
    margin = 0.5 * (low == high)
    edges = linspace(low - margin, high + margin, bins + 1, dtype=values.dtype)
    if weight is not None and weight.shape != input.shape:
        raise RuntimeError(f"histogram: got {tuple(weight.shape)} weights for {tuple(input.shape)}")
    inside = (values >= edges[0]) & (values <= edges[-1])
    weight = None if weight is None else weight.detach().reshape(-1)[inside]
    counts = bincount(searchsorted(edges[1:-1], values[inside], right=True), weight, bins).double()
    scale = bins / (high - low + 2 * margin) / counts.sum() if density else 1
    return Histogram((counts * scale).to(values.dtype), edges)
