"""Averaging a sparse gradient, by giving every rank the rows of all."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tinydnn._autograd.capturing import capturing
from tinydnn._core import dtype
from tinydnn._ops.creation import empty
from tinydnn._tensor.sparse import SparseTensor
from tinydnn.distributed._collectives import Memories, kernel
from tinydnn.distributed._group import current

# An eager call needs the ranks' counts first, to size its buffer. A captured step's size is fixed.
_counted: list[NDArray[np.int64]] = []


def _count(rows: int, row_bytes: int) -> NDArray[np.int64]:
    return current("backward").meet(f"an exchange of sparse rows of {row_bytes} bytes", rows)


@kernel
def _exchange_rows(memories: Memories, row_bytes: int) -> None:
    all_indices, all_rows, indices, rows = memories
    group, room = current("backward"), len(all_indices) // 8
    counts = _counted.pop() if _counted else _count(len(indices) // 8, row_bytes)
    if (total := int(counts.sum())) > room:
        raise RuntimeError(
            f"backward: the ranks looked up {counts.tolist()} rows of a sparse embedding, but this "
            f"rank's step was captured for {room} in all; pad the batches, or use compile"
        )
    for whole, own, size in ((all_indices, indices, 8), (all_rows, rows, row_bytes)):
        sizes = (counts * size).tolist()
        group.world.Allgatherv(
            [own, group.mpi.BYTE], [whole[: total * size], sizes, group.mpi.BYTE]
        )
    # Spare room, as after another rank's short batch, adds zeros to a row that is there anyway.
    np.frombuffer(all_rows, np.uint8)[total * row_bytes :] = 0
    places = np.frombuffer(all_indices, np.int64)
    places[total:] = places[:1]


def averaged(grad: SparseTensor, were_uneven: bool) -> tuple[SparseTensor, bool]:
    """The mean over the ranks, and whether they have ever had different numbers of rows."""
    indices, rows = (each.detach().contiguous() for each in grad._joined())
    row_bytes = rows.shape[1] * rows.element_size()
    counts = _count(len(indices), row_bytes)
    uneven = were_uneven or bool(counts.min() < counts.max())
    total = int(counts.sum())
    results = empty(total, dtype=dtype.int64), empty(total, rows.shape[1], dtype=rows.dtype)
    _counted[:] = [counts]
    _exchange_rows(results, (indices, rows), row_bytes)
    if uneven and capturing.notes is not None:
        capturing.notes.refuse("the ranks look up different numbers of rows of a sparse embedding")
    return SparseTensor._of(grad.shape, [(results[0], results[1].div_(len(counts)))]), uneven
