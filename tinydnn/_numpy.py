"""Arrays to and from NumPy, sharing memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._core import Array, dtype
from tinydnn._types import NUMPY_DTYPES

_DTYPES = {theirs: ours for ours, theirs in NUMPY_DTYPES.items()}


def dtype_from_numpy(op: str, given: np.dtype[Any]) -> dtype:
    if given not in _DTYPES:
        names = ", ".join(each.name for each in dtype)
        raise TypeError(f"{op}: cannot hold NumPy's {given}; the dtypes are {names}")
    return _DTYPES[given]


def array_from_numpy(op: str, source: NDArray[Any]) -> Array:
    if not isinstance(source, np.ndarray):
        raise TypeError(f"{op}: expected a NumPy array, got {type(source).__name__}")
    if not source.dtype.isnative or not source.flags.aligned:
        raise ValueError(f"{op}: the array is unaligned or byte-swapped; tensor() copies it")
    ours = dtype_from_numpy(op, source.dtype)
    bits = source.view(np.uint16 if ours is dtype.bfloat16 else source.dtype, np.ndarray)
    return _core.from_numpy(bits, ours, not source.flags.writeable)


def array_to_numpy(array: Array) -> NDArray[Any]:
    bits: NDArray[Any] = _core.to_numpy(array)
    return bits.view(NUMPY_DTYPES[dtype.bfloat16]) if array.dtype is dtype.bfloat16 else bits
