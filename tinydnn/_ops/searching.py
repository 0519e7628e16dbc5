"""Finding distinct elements and slices, members of a set, and buckets."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import dtype
from tinydnn._ops.along import put_along_, take_along
from tinydnn._ops.arguments import axis_of, numpy_keywords, unwrap
from tinydnn._ops.compare import eq
from tinydnn._ops.creation import arange, full, ones, zeros
from tinydnn._ops.indexing import take, true_positions
from tinydnn._ops.join import cat
from tinydnn._ops.ordering import nonzero, searchsorted, sort


@numpy_keywords
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values in rising order; if asked, each element's place in them, and counts.

    With `dim`, it compares the slices along that dim.
    """
    return _distinct("unique", input, dim, return_inverse, return_counts)


@numpy_keywords
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """``unique``, but only neighbours are merged, and the order stays."""
    return _distinct("unique_consecutive", input, dim, return_inverse, return_counts)


def _distinct(op: str, input: Tensor, dim: int | None, inverse: bool, counts: bool) -> Any:
    if dim is None:
        values, order, is_first = _runs(input, op == "unique")
        starts = true_positions(is_first)[0]
        results = [take_along(values, op, 0, starts)]
    else:
        order, is_first = _runs_of_slices(
            input, axis_of(op, unwrap(op, input), dim), op == "unique"
        )
        starts = true_positions(is_first)[0]
        results = [input.detach().index_select(dim, order[starts])]
    if inverse:
        results.append(_run_of_each(order, is_first).view(input.shape if dim is None else -1))
    if counts:
        results.append(_run_lengths(starts, len(order)))
    return tuple(results) if len(results) > 1 else results[0]


@replayed
def _runs(input: Tensor, sorts: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The values, where they stood, and whether each starts a run of equal ones."""
    values = input.detach().reshape(-1)
    values, order = sort(values) if sorts else (values, arange(len(values)))
    first = ones(min(len(values), 1), dtype=dtype.bool)
    return values, order, cat([first, values[1:] != values[:-1]])


@replayed
def _runs_of_slices(input: Tensor, axis: int, sorts: bool) -> tuple[Tensor, Tensor]:
    rows = input.detach().movedim(axis, 0).unsqueeze(-1).flatten(1)
    order = arange(len(rows))
    for column in rows.unbind(1)[::-1] if sorts else ():  # sorting is stable
        order = order[column[order].argsort()]
    rows, first = rows[order], ones(min(len(rows), 1), dtype=dtype.bool)
    return order, cat([first, (rows[1:] != rows[:-1]).any(1)])


@replayed
def _run_of_each(order: Tensor, is_first: Tensor) -> Tensor:
    runs = is_first.cumsum(0).sub_(1)
    return put_along_(order.new_empty(order.shape), "unique", 0, order, runs, False)


@replayed
def _run_lengths(starts: Tensor, total: int) -> Tensor:
    return cat([starts[1:], full((1,), total)]) - starts


def bucketize(
    input: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """How many of the sorted boundaries lie below each value, or with `right` not above it."""
    if unwrap("bucketize", boundaries).ndim != 1:
        raise RuntimeError(f"bucketize: boundaries must be a vector, got {tuple(boundaries.shape)}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@replayed
def isin(
    elements: Tensor | float,
    test_elements: Tensor | float,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each element is among `test_elements`. `assume_unique` changes nothing."""
    if not isinstance(test_elements, Tensor):
        found = eq(elements, test_elements)
    elif not isinstance(elements, Tensor):
        found = (test_elements == elements).any()
    elif test_elements.numel():
        kind = _core.result_type(elements, test_elements)
        members = sort(test_elements.detach().reshape(-1).to(kind)).values
        places = searchsorted(members[:-1], elements.detach().to(kind))
        found = take(members, places) == elements
    else:
        found = zeros(elements.shape, dtype=dtype.bool)
    return ~found if invert else found


def argwhere(input: Tensor) -> Tensor:
    """A row with the index of each element that is not zero."""
    return nonzero(input)  # type: ignore[no-any-return]
