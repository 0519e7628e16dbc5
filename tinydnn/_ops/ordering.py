"""Sorting, searching and counting."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import wrap
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import numpy_keywords, operand, unwrap
from tinydnn._ops.creation import as_tensor, converted, full, linspace, ones, zeros
from tinydnn._ops.gather import gather
from tinydnn._ops.indexing import true_positions, untake
from tinydnn._ops.join import cat, stack
from tinydnn._ops.reduction import ValuesIndices

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


@replayed
@numpy_keywords
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along `dim`. Ties always keep their order; NaN is the largest."""
    array = unwrap("argsort", input)
    count = input.size(dim) if array.ndim else 1
    return wrap(_core.argsort(array, dim, count, bool(descending)))


def _picked(input: Tensor, dim: int, indices: Tensor) -> ValuesIndices:
    return ValuesIndices(gather(input, dim, indices) if input.ndim else input.clone(), indices)


@replayed
@numpy_keywords
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> ValuesIndices:
    """The values in order along `dim`, and where they stood."""
    return _picked(input, dim, argsort(input, dim, descending))


@replayed
@numpy_keywords
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesIndices:
    """The `k` largest (or smallest) values along `dim`, in order, and where they stood."""
    return _picked(input, dim, wrap(_core.argsort(unwrap("topk", input), dim, k, bool(largest))))


@numpy_keywords
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower median; along `dim`, ``(values, indices)``. A NaN makes it NaN."""
    if dim is None and not input.numel() and input.is_floating_point():
        return input.sum() * math.nan
    if dim is None:
        return median(input.reshape(-1), 0).values
    order = argsort(input, dim)
    middle, last = order.narrow(dim, (input.size(dim) - 1) // 2, 1), order.narrow(dim, -1, 1)
    found = _picked(input, dim, last.where(gather(input, dim, last).isnan(), middle))
    return found if keepdim else ValuesIndices(*(each.squeeze(dim) for each in found))


def searchsorted(sorted_sequence: Tensor, input: Tensor | float, *, right: bool = False) -> Tensor:
    """Where each value would go in a sorted last dim: before its equals, or after them."""
    rows = unwrap("searchsorted", sorted_sequence)
    if isinstance(input, (list, tuple)):
        input = as_tensor(input, rows.dtype if rows.is_float else None)
    values = operand("searchsorted", input)
    kind = _core.result_type(rows, values)
    if not kind.is_floating_point:  # a value may lie outside the range of the sequence's dtype
        kind = dtype.int64
    if not isinstance(values, Array):
        values = full((), values, dtype=dtype.float64 if isinstance(values, float) else None)._array
    return wrap(_core.searchsorted(rows, converted(values, kind), bool(right)))


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The index of each element that is not zero: as rows, or as a tensor for each dim."""
    if not unwrap("nonzero", input).ndim and not as_tuple:
        return zeros(int(bool(input)), 0, dtype=dtype.int64)
    positions = true_positions((input if input.ndim else input.view(1)) != 0)
    return tuple(positions) if as_tuple else stack(positions, 1)


def unique(
    input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """The distinct values in rising order; if asked, each element's place in them, and counts."""
    values, order = sort(input.detach().reshape(-1))
    is_first = cat([ones(min(len(values), 1), dtype=dtype.bool), values[1:] != values[:-1]])
    results, places = [values[is_first]], is_first.cumsum(0) - 1
    if return_inverse:
        results.append(untake(places, places.shape, order).view(input.shape))
    if return_counts:
        results.append(bincount(places))
    return tuple(results) if len(results) > 1 else results[0]


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up appears, or the sum of its weights."""
    array = unwrap("bincount", input)
    if array.is_float or array.ndim != 1 or (array.numel and input.min() < 0):
        raise RuntimeError(
            f"bincount: expected a vector of integers from 0 up, got {array.dtype.name} of shape "
            f"{array.shape}"
        )
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"bincount: got {tuple(weights.shape)} weights for {array.shape} values")
    if weights is not None and weights.dtype is not dtype.float32:
        weights = weights.double()
    size = max(int(input.max()) + 1 if array.numel else 0, minlength)
    return untake(
        ones((), dtype=dtype.int64) if weights is None else weights, (size,), input.long()
    )


class Histogram(NamedTuple):
    """What fell into each bin, and the bins' edges."""

    hist: Tensor
    bin_edges: Tensor


def histogram(
    input: Tensor,
    bins: int = 100,
    *,
    range: tuple[float, float] | None = None,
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
    inside = values[(values >= edges[0]) & (values <= edges[-1])]
    counts = bincount(searchsorted(edges[1:-1], inside, right=True), minlength=bins).double()
    scale = bins / (high - low + 2 * margin) / counts.sum() if density else 1
    return Histogram((counts * scale).to(values.dtype), edges)
