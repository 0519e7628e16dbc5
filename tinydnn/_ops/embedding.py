"""Looking up rows of a table, with a dense or a sparse gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.capturing import capturing
from tinydnn._autograd.modes import mode as grad_mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import record, wrap
from tinydnn._ops.along import untake_along
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.creation import arange, ones
from tinydnn._ops.indexing import untake
from tinydnn._ops.join import cat
from tinydnn._tensor.sparse import SparseTensor

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

# The number of bags and of the table's rows, the padding row or -1, and whether sums are averaged.
Bags = tuple[int, int, int, bool]
_MANY_INDICES = 1 << 14


@replayed
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` at the indices in `input`.

    The row at `padding_idx` gets no gradient. With `sparse`, the gradient holds only the rows that
    were looked up. Those that are longer than `max_norm` are first shortened, in `weight` itself.
    With `scale_grad_by_freq`, a row's gradient is divided by how often it was looked up.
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
    if not scale_grad_by_freq:
        return record("embedding", out, (weight, _gradient, input, shape, padding, sparse))
    if sparse:
        raise RuntimeError("embedding: scale_grad_by_freq does not work with a sparse gradient")
    return record("embedding", out, (weight, _mean_gradient, input, shape, padding))


def _mean_gradient(
    grad: Tensor, indices: Tensor, shape: tuple[int, ...], padding: int | None
) -> Tensor:
    counts = untake(ones(indices.shape, dtype=_core.dtype.int64), shape[:1], indices).clamp(min=1)
    return _gradient(grad, indices, shape, padding, False) / counts.unsqueeze(1)


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"embedding: padding_idx {padding_idx} is not one of {rows} rows")
    return padding_idx % rows


def _gradient(
    grad: Tensor, indices: Tensor, shape: tuple[int, ...], padding: int | None, sparse: bool
) -> Tensor:
    if not sparse and (count := indices.numel()) > _MANY_INDICES:
        # With a bag for each index, long sums stay precise without a float64 copy of the table.
        bags = (count, shape[0], -1 if padding is None else padding, False)
        rows = grad.reshape(count, shape[1])
        return bag_sums(rows, None, indices.reshape(count), arange(count), bags, True)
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
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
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
    if scale_grad_by_freq:
        raise NotImplementedError("embedding_bag: tinydnn lacks scale_grad_by_freq")
    if max_norm is not None:
        embedding(input, weight.detach(), None, max_norm, norm_type)
    looks_up = sparse and weight.requires_grad and grad_mode.enabled
    if looks_up and offsets is None and shape[1] and mode != "max" and padding_idx is None:
        rows = embedding(input, weight, sparse=True)  # `compile` fuses this form with the update
        rows = rows if per_sample_weights is None else rows * per_sample_weights.unsqueeze(2)
        return rows.mean(1) if mode == "mean" else rows.sum(1)
    indices = input.reshape(-1)
    starts = arange(shape[0]) * shape[1] if offsets is None else offsets.long()
    count = starts.numel() - bool(include_last_offset and offsets is not None)
    padding = -1 if padding_idx is None else padding_row(padding_idx, len(weight))
    if looks_up and mode == "max":
        weight, places = embedding(indices, weight, sparse=True), arange(len(indices))
        indices = places if padding < 0 else where(indices == padding, len(places), places)
        padding = -1 if padding < 0 else len(places)
    if mode == "max":
        table = unwrap("embedding_bag", weight)
        out, chosen = _core.bag_maxima(table, indices._array, starts._array, count, padding)
        return record("embedding_bag", out, (weight, _to_chosen, wrap(chosen), table.shape))
    weights = None if per_sample_weights is None else per_sample_weights.reshape(-1)
    bags = (count, len(weight), padding, mode == "mean")
    return bag_sums(weight, weights, indices, starts, bags, False, looks_up)


def _sparse_sums(
    grad: Tensor, weights: Tensor | None, indices: Tensor, starts: Tensor, bags: Bags, _: bool
) -> Tensor:
    """The table's gradient, with its bag's row for each index. `compile` fuses it with SGD."""
    (count, rows, padding, mean), size = bags, len(indices)
    owners = untake(ones(starts.shape, dtype=starts.dtype), (size + 1,), starts).cumsum(0)[:-1] - 1
    shape = (rows, grad.shape[1])
    if padding >= 0 or count != len(starts) or not count:  # some indices may be in no bag
        owners = where((indices == padding) | (owners < 0), count, owners)
        grad = cat([grad, grad.new_zeros(1, shape[1])])
    if mean:
        sizes = untake(ones(size, dtype=owners.dtype), grad.shape[:1], owners)
        grad = grad / sizes.clamp(min=1).unsqueeze(1)
    values = embedding(owners, grad)
    values = values if weights is None else values * weights.unsqueeze(1).to(grad.dtype)
    return _gradient(values, indices, shape, None, True)


def _to_chosen(grad: Tensor, chosen: Tensor, shape: tuple[int, ...]) -> Tensor:
    if not shape[0]:
        return grad.new_zeros(shape)
    return untake_along(where(chosen < 0, 0, grad), "embedding_bag", 0, chosen.clamp(min=0), shape)


def bag_sums(
    source: Tensor,
    weights: Tensor | None,
    indices: Tensor,
    starts: Tensor,
    bags: Bags,
    transposed: bool,
    sparse: bool = False,
) -> Tensor:
    """The bags' weighted sums of a table's rows, or the transposed map, which is its gradient."""
    given = None if weights is None else weights._array
    array = unwrap("embedding_bag", source)
    out = _core.bag_sums(array, indices._array, starts._array, given, *bags, transposed)
    branch = (
        source,
        _sparse_sums if sparse else bag_sums,
        weights,
        indices,
        starts,
        bags,
        not transposed,
    )
    if weights is None:
        return record("embedding_bag", out, branch)
    return record(
        "embedding_bag", out, branch, (weights, _dots, source, indices, starts, bags, transposed)
    )


def _dots(
    first: Tensor, second: Tensor, indices: Tensor, starts: Tensor, bags: Bags, table_first: bool
) -> Tensor:
    """For each index, the dot product of its row in a table and its bag's row in another matrix."""
    table, others = (first, second) if table_first else (second, first)
    out = _core.bag_dots(table._array, indices._array, starts._array, others._array, bags[2])
    return record(
        "embedding_bag",
        out,
        (table, _weighted_by, others, indices, starts, bags, True),
        (others, _weighted_by, table, indices, starts, bags, False),
    )


def _weighted_by(
    weights: Tensor, source: Tensor, indices: Tensor, starts: Tensor, bags: Bags, transposed: bool
) -> Tensor:
    return bag_sums(source, weights, indices, starts, bags, transposed)
