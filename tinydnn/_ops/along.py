"""Reading and writing along one dim, with an index for each element.

Each is the other's gradient. `op` names the caller in errors.
"""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write, finish_write
from tinydnn._autograd.tape import Tensor, record
from tinydnn._ops.convert import clone
from tinydnn._ops.creation import zeros


def take_along(table: Tensor, op: str, dim: int, index: Tensor) -> Tensor:
    """``out[i][j] = table[i][index[i][j]]`` for dim 1, and likewise for any dim."""
    array = table._array
    out = _core.gather_along(op, array, dim, index._array)
    return record(op, out, (table, untake_along, op, dim, index, array.shape))


def untake_along(values: Tensor, op: str, dim: int, index: Tensor, shape: Sequence[int]) -> Tensor:
    """Zeros of `shape`, with `values` added where ``take_along`` would read."""
    table = zeros(shape, dtype=values.dtype)._array
    _core.scatter_along(op, table, dim, index._array, values._array, True)
    return record(op, table, (values, take_along, op, dim, index))


def put_along_(
    table: Tensor, op: str, dim: int, index: Tensor, values: Tensor, accumulate: bool
) -> Tensor:
    """Write or add `values` where ``take_along`` would read."""
    tracked = begin_write(op, table, values)
    _core.scatter_along(op, table._array, dim, index._array, values._array, accumulate)
    if tracked:
        kept = (table, None) if accumulate else (table, _without, op, dim, index)
        finish_write(table, record(op, table._array, kept, (values, take_along, op, dim, index)))
    return table


def _without(grad: Tensor, op: str, dim: int, index: Tensor) -> Tensor:
    return put_along_(clone(grad), op, dim, index, zeros((), dtype=grad.dtype), False)
