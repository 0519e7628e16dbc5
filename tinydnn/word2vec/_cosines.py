"""Lengths and cosines of vectors of any float dtype. A zero vector has cosine 0 with all."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._numpy import array_from_numpy

Floats = NDArray[Any]

_BLOCK = 1 << 18  # numbers that are copied at a time from a table that the kernel cannot read


def widened(values: Floats) -> Floats:
    """`values` in the dtype to compute in: float64 if they have it, otherwise float32."""
    return values if values.dtype == np.float64 else values.astype(np.float32, copy=False)


def unit(values: Floats) -> Floats:
    """A vector, or each row of a matrix, scaled to length 1."""
    values = widened(values)
    squares, limits = np.einsum("...i,...i->...", values, values), np.finfo(values.dtype)
    extreme = (squares < limits.tiny / limits.eps) | (squares > limits.max)
    scaled: Floats = values / np.sqrt(np.where(extreme, 1, squares))[..., None]
    if extreme.any():  # their squares overflow or vanish, so their largest number becomes 1 first
        rows = values[extreme]
        peaks = np.abs(rows).max(axis=1, keepdims=True, initial=0)
        rows /= peaks + (peaks == 0)
        scaled[extreme] = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + (peaks == 0))
    return scaled


def cosines(rows: Floats, queries: Floats) -> Floats:
    """``queries @ unit(rows).T``, in one pass over `rows` and without a copy of them."""
    if rows.ndim != 2 or rows.shape[1:] != queries.shape[-1:]:
        raise ValueError(f"cannot compare shape {queries.shape} with the rows of {rows.shape}")
    is_float = rows.dtype in (np.float32, np.float64, np.float16) or rows.dtype.name == "bfloat16"
    if is_float and rows.flags.c_contiguous and rows.flags.aligned:
        found = _dense_cosines(rows, queries)
    else:
        step = max(_BLOCK // max(rows.shape[1], 1), 1)
        blocks = (widened(rows[i : i + step]).copy() for i in range(0, len(rows) or 1, step))
        found = np.concatenate([_dense_cosines(block, queries) for block in blocks], axis=-1)
    return found.astype(np.float64, copy=False) if queries.dtype == np.float64 else found


def _dense_cosines(rows: Floats, queries: Floats) -> Floats:
    found = np.empty((*queries.shape[:-1], len(rows)), widened(rows[:0]).dtype)
    operands = np.atleast_2d(found, rows, np.array(queries, found.dtype, order="C"))
    _core.cosines(*(array_from_numpy("cosines", each) for each in operands))
    return found


def largest(scores: Floats, count: int) -> list[int]:
    """Where the `count` largest scores are, largest first. Ties keep their order; NaN is last."""
    if not (count := min(count, len(scores))):
        return []
    # The best `count` of a sample bound those of the whole, which leaves few scores to sort.
    sample = -scores[:: math.isqrt(len(scores) // count)]
    places = np.flatnonzero(~(scores < -np.partition(sample, count - 1)[count - 1]))
    best: list[int] = places[np.argsort(-scores[places], kind="stable")[:count]].tolist()
    return best
