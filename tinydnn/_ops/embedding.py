"""Looking up rows of a table, with a dense or a sparse gradient."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.capturing import capturing
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import record, wrap
from tinydnn._ops.arguments import check_range, unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.creation import arange
from tinydnn._ops.indexing import untake
from tinydnn._ops.ordering import searchsorted
from tinydnn._tensor.sparse import SparseTensor

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


@replayed
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    *,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` at the indices in `input`.

    The row at `padding_idx` gets no gradient. With `sparse`, the gradient holds only the rows that
    were looked up. Those that are longer than `max_norm` are first shortened, in `weight` itself.
    """
    table, indices = unwrap("embedding", weight), unwrap("embedding", input)
    shape = table.shape
    if len(shape) != 2:
        raise RuntimeError(f"embedding: weight must be a matrix, got shape {shape}")
    padding = None if padding_idx is None else padding_row(padding_idx, shape[0])
    out = _core.gather(table, [indices], True)
    if max_norm is not None:
        lengths = wrap(out).norm(norm_type, -1, True)
        _core.mul(out, where(lengths > max_norm, max_norm / (lengths + 1e-7), 1), out)
        _core.scatter(table.unversioned(), [indices], out, False)
    return record("embedding", out, (weight, _gradient, input, shape, padding, sparse))


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"embedding: padding_idx {padding_idx} is not one of {rows} rows")
    return padding_idx % rows


def _gradient(
    grad: Tensor, indices: Tensor, shape: tuple[int, ...], padding: int | None, sparse: bool
) -> Tensor:
    if padding is not None and sparse and capturing.notes is None:  # capture needs fixed sizes
        indices, grad = indices[indices != padding], grad[indices != padding]
    elif padding is not None:
        grad = where((indices == padding).unsqueeze(-1), 0, grad)
    if not sparse:
        return untake(grad, shape, indices)
    # A copy, since the caller may refill the index tensor before the optimizer steps.
    flat = _core.copy(indices._array.reshape((-1,)), _core.dtype.int64)
    return SparseTensor._of(shape, [(wrap(flat), grad.reshape(flat.numel, shape[1]))])


@replayed
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    *,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the rows in each bag. An empty bag gives zeros.

    The bags are the rows of a matrix of indices, or the parts of a vector that start at `offsets`.
    """
    shape = unwrap("embedding_bag", input).shape
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode must be 'sum', 'mean' or 'max', got {mode!r}")
    if len(shape) != (2 if offsets is None else 1):
        raise ValueError(f"embedding_bag: expected a matrix, or a vector and offsets; got {shape}")
    if per_sample_weights is not None and (mode != "sum" or per_sample_weights.shape != shape):
        raise ValueError("embedding_bag: per_sample_weights need mode 'sum' and the input's shape")
    if offsets is None and shape[1] and mode != "max" and padding_idx is None:
        rows = embedding(input, weight, sparse=sparse)
        rows = rows if per_sample_weights is None else rows * per_sample_weights.unsqueeze(2)
        return rows.mean(1) if mode == "mean" else rows.sum(1)
    indices = input.reshape(-1)
    starts = arange(shape[0]) * shape[1] if offsets is None else offsets.long()
    message = f"embedding_bag: offsets must rise from 0 to at most {len(indices)}"
    check_range(starts[:1], 0, 0, message)
    for steps in (starts, starts[1:] - starts[:-1]):
        check_range(steps, 0, len(indices), message)
    count = len(starts) - (include_last_offset and offsets is not None)
    # One spare bag takes the padding, and whatever follows the last offset.
    bags = searchsorted(starts, arange(len(indices)), right=True) - 1
    if padding_idx is not None:
        bags = where(indices == padding_row(padding_idx, len(weight)), count, bags)
    rows = embedding(indices, weight, sparse=sparse)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(-1, 1)
    sizes = untake(bags.new_ones(()), (count + 1,), bags)[:count].unsqueeze(1)
    if mode == "max":
        return where(sizes == 0, 0, _bag_maxima(rows, bags, starts, count))
    sums = untake(rows, (count + 1, rows.shape[1]), bags)[:count]
    return sums / sizes.clamp(min=1) if mode == "mean" else sums


def _bag_maxima(rows: Tensor, bags: Tensor, starts: Tensor, count: int) -> Tensor:
    if not len(rows):
        return rows.new_zeros(count, rows.shape[1])
    places = where(bags < count, arange(len(bags)) - starts[bags.clamp(max=count - 1)], 0)
    padded = rows.new_full((count + 1, int(places.max()) + 1, rows.shape[1]), -math.inf)
    padded[bags, places] = rows
    return padded[:count].max(1).values
