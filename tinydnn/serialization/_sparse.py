"""A sparse tensor from the indices and values in a file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tinydnn._core import dtype
from tinydnn._tensor import Tensor
from tinydnn._tensor.coo import from_entries, sparse_coo_tensor
from tinydnn.serialization._budget import Budget
from tinydnn.serialization._plain import counts, expect


def sparse_tensor(
    budget: Budget | None,
    waiting: list[Callable[[], object]] | None,
    indices: Any,
    values: Any,
    size: Any,
    coalesced: Any = None,
) -> Tensor:
    """If the indices have not been read yet, checking them is added to what is `waiting`."""
    indices, values = expect(indices, Tensor).detach(), expect(values, Tensor).detach()
    shape, coalesced = counts(size), expect(coalesced, bool, type(None))
    if indices.dtype is not dtype.int64 or indices.ndim != 2 or not 0 < len(indices) <= len(shape):
        raise ValueError("a sparse tensor's indices do not fit its shape")
    if budget:  # they are copied, and a stride of 0 makes any number of them out of a few bytes
        budget.spend(indices.numel() * indices.element_size())

    def checked() -> Any:
        return sparse_coo_tensor(indices, values, shape, is_coalesced=coalesced)

    if waiting is None:
        result: Tensor = checked()
        return result
    unchecked = from_entries(shape, indices, values, False)
    waiting.append(lambda: unchecked._become(checked()))
    return unchecked
