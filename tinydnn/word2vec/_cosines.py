"""Lengths and cosines of vectors of any float dtype. A zero vector has cosine 0 with all."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]

_BLOCK = 1 << 17  # numbers that stay in cache between the pass for lengths and that for products


def widened(values: Floats) -> Floats:
    """`values` in the dtype to compute in: float64 if they have it, otherwise float32."""
    return values if values.dtype == np.float64 else values.astype(np.float32, copy=False)


def unit(values: Floats) -> Floats:
    """A vector, or each row of a matrix, scaled to length 1."""
    values = widened(values)
    scaled: Floats = values / _lengths(values)[..., None]
    return scaled


def cosines(rows: Floats, queries: Floats) -> Floats:
    """``unit(rows) @ queries``, without a copy of `rows`."""
    step = max(_BLOCK // max(rows.shape[1], 1), 1)
    blocks = (widened(rows[start : start + step]) for start in range(0, len(rows) or 1, step))
    return np.concatenate([((block @ queries).T / _lengths(block)).T for block in blocks])


def _lengths(values: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("...i,...i->...", values, values))
    lengths += lengths == 0
    return lengths
