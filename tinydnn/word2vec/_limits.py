"""The values that a model's options may have."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

import tinydnn
from tinydnn._numpy import numpy_dtype

# Each option's kind, and its least and greatest value.
_INTEGER, _REAL = numbers.Integral, numbers.Real
LIMITS: dict[str, tuple[type, float, float]] = {
    "vector_size": (_INTEGER, 1, 2**16), "window": (_INTEGER, 1, math.inf),
    "min_count": (_REAL, 0, math.inf), "sg": (_INTEGER, 0, 1), "negative": (_INTEGER, 0, 2**12),
    "ns_exponent": (_REAL, -100, 100), "sample": (_REAL, 0, 2**63), "alpha": (_REAL, 0, 2**63),
    "min_alpha": (_REAL, 0, 2**63), "epochs": (_INTEGER, 1, math.inf),
    "workers": (_INTEGER, 1, math.inf), "seed": (_INTEGER, 0, math.inf),
    "cbow_mean": (_INTEGER, 0, 1), "shrink_windows": (_INTEGER, 0, 1), "hs": (_INTEGER, 0, 1),
}  # fmt: skip


def checked(where: str, name: str, value: Any) -> Any:
    kind, least, most = LIMITS[name]
    is_number = isinstance(value, (kind, np.bool_))
    if not (is_number and least <= value <= most):
        what = "a whole number" if kind is _INTEGER else "a number"
        bounds = f"of at least {least}" if most >= 2**63 else f"from {least} to {most}"
        raise ValueError(f"{where}: {name} must be {what} {bounds}, got {value!r}")
    return value


def table_dtype(where: str, given: Any) -> np.dtype[Any]:
    name = getattr(given, "name", None) or getattr(given, "__name__", given)
    if name not in ("float32", "bfloat16", "float64"):
        raise ValueError(f"{where}: dtype must be float32, bfloat16 or float64, got {given!r}")
    return numpy_dtype(getattr(tinydnn, name))
