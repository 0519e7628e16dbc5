"""Looking up rows of a table, with a dense or a sparse gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.indexing import untake
from tinydnn._sparse import SparseTensor
from tinydnn._tape import record, wrap

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def embedding(
    input: Tensor, weight: Tensor, padding_idx: int | None = None, *, sparse: bool = False
) -> Tensor:
    """The rows of `weight` at the indices in `input`.

    The row at `padding_idx` gets no gradient. With `sparse`, the gradient holds only the rows that
    were looked up.
    """
    table, indices = unwrap("embedding", weight), unwrap("embedding", input)
    shape = table.shape
    if len(shape) != 2:
        raise RuntimeError(f"embedding: weight must be a matrix, got shape {shape}")
    padding = None if padding_idx is None else padding_row(padding_idx, shape[0])
    out = _core.gather(table, [indices], True)
    return record("embedding", out, (weight, _gradient, input, shape, padding, sparse))


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"embedding: padding_idx {padding_idx} is not one of {rows} rows")
    return padding_idx % rows


def _gradient(
    grad: Tensor, indices: Tensor, shape: tuple[int, ...], padding: int | None, sparse: bool
) -> Tensor:
    if padding is not None:
        grad = where((indices == padding).unsqueeze(-1), 0, grad)
    if not sparse:
        return untake(grad, shape, indices)
    # A copy, since the caller may refill the index tensor before the optimizer steps.
    flat = _core.copy(indices._array.reshape((-1,)), _core.dtype.int64)
    return SparseTensor._of(shape, [(wrap(flat), grad.reshape(flat.numel, shape[1]))])
