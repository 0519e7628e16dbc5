"""Arrays to and from NumPy, sharing memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._core import Array, dtype
from tinydnn._types import type_name

DTYPES = {np.dtype(each.name): each for each in dtype if each is not dtype.bfloat16}


def numpy_dtype(ours: dtype) -> np.dtype[Any]:
    if ours is not dtype.bfloat16:
        return np.dtype(ours.name)
    import ml_dtypes  # only when it is needed: it takes ten times as long to import as tinydnn

    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def dtype_from_numpy(op: str, given: np.dtype[Any]) -> dtype:
    if given in DTYPES:
        return DTYPES[given]
    if given.name == "bfloat16":
        return dtype.bfloat16
    names = ", ".join(each.name for each in dtype)
    raise TypeError(f"{op}: cannot hold NumPy's {given}; the dtypes are {names}")


def array_from_numpy(op: str, source: NDArray[Any]) -> Array:
    if not isinstance(source, np.ndarray):
        raise TypeError(f"{op}: expected a NumPy array, got {type_name(source)}")
    if not source.dtype.isnative or not source.flags.aligned:
        raise ValueError(f"{op}: the array is unaligned or byte-swapped; tensor() copies it")
    ours = dtype_from_numpy(op, source.dtype)
    bits = source.view(np.uint16 if ours is dtype.bfloat16 else source.dtype, np.ndarray)
    return _core.from_numpy(bits, ours, not source.flags.writeable)


def array_to_numpy(array: Array) -> NDArray[Any]:
    bits: NDArray[Any] = _core.to_numpy(array)
    return bits.view(numpy_dtype(array.dtype)) if array.dtype is dtype.bfloat16 else bits
