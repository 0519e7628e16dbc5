"""A tensor's repr, laid out as PyTorch lays it out."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._core import dtype
from tinydnn._numpy import array_to_numpy

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

_MOST_SHOWN = 1000
_EDGE = 3  # items kept at each end of a dim, when there are more than _MOST_SHOWN


def _shown(values: NDArray[Any]) -> NDArray[Any]:
    for axis, size in enumerate(values.shape if values.size > _MOST_SHOWN else ()):
        if size > 2 * _EDGE:
            values = values[(slice(None),) * axis + (np.r_[:_EDGE, -_EDGE:0],)]
    return values


def _float_style(values: NDArray[Any]) -> Callable[[Any], str]:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(np.float64))
    whole = bool(np.all(sizes == np.ceil(sizes)))
    if sizes.size and (sizes.max() > min(1e8, 1000 * float(sizes.min())) or sizes.min() < 1e-4):
        return lambda x: f"{float(x):.4e}"
    return lambda x: f"{float(x):#.0f}" if whole else f"{float(x):.4f}"


def describe(tensor: Tensor) -> str:
    values = array_to_numpy(tensor._array)
    shown = _shown(values)
    style = _float_style(shown) if tensor.is_floating_point() else str
    width = max((len(style(x)) for x in shown.flat), default=0)
    parts = [
        np.array2string(
            values,
            max_line_width=80,
            separator=", ",
            prefix="tensor(",
            formatter={"all": lambda x: style(x).rjust(width)},
            threshold=_MOST_SHOWN,
            edgeitems=_EDGE,
        )
    ]
    implied = (_core.default_float(), dtype.int64, dtype.bool)
    if not values.size and values.ndim != 1:
        parts.append(f"size={values.shape}")
    if tensor.dtype not in (implied if values.size else implied[:1]):
        parts.append(f"dtype={tensor.dtype}")
    if tensor.requires_grad:
        parts.append(f"grad_fn={tensor.grad_fn}" if tensor.grad_fn else "requires_grad=True")
    return f"tensor({', '.join(parts)})"
