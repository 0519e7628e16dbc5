"""A tensor's repr, laid out as PyTorch lays it out, and its table for notebooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._core import dtype
from tinydnn._display.html import Cell, shade, table
from tinydnn._numpy import array_to_numpy

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

_HTML_EDGE = 5  # rows and columns at each end
_options: dict[str, Any] = {
    "precision": 4,
    "threshold": 1000,
    "edgeitems": 3,
    "linewidth": 80,
    "sci_mode": None,
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    *,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print. Above `threshold` elements, each dim shows `edgeitems` at each end.

    A number that is not given stays as it was. Without `sci_mode`, the values choose the notation.
    """
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    _options.update({name: value for name, value in given.items() if value is not None})
    _options["sci_mode"] = sci_mode


def _shown(values: NDArray[Any]) -> NDArray[Any]:
    edge = _options["edgeitems"]
    for axis, size in enumerate(values.shape if values.size > _options["threshold"] else ()):
        if size > 2 * edge:
            values = values[(slice(None),) * axis + (np.r_[:edge, -edge:0],)]
    return values


def _float_style(values: NDArray[Any]) -> Callable[[Any], str]:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(np.float64))
    whole = bool(np.all(sizes == np.ceil(sizes)))
    digits, scientific = _options["precision"], _options["sci_mode"]
    if scientific is None and sizes.size:
        scientific = sizes.max() > min(1e8, 1000 * float(sizes.min())) or sizes.min() < 1e-4
    if scientific:
        return lambda x: f"{float(x):.{digits}e}"
    return lambda x: f"{float(x):#.0f}" if whole else f"{float(x):.{digits}f}"


def describe(tensor: Tensor) -> str:
    """Under vmap it shows all the samples, and says how many of the first dims are batches."""
    values = array_to_numpy(_core.all_samples(tensor._array))
    shown = _shown(values)
    style = _float_style(shown) if tensor.is_floating_point() else str
    width = max((len(style(x)) for x in shown.flat), default=0)
    parts = [
        np.array2string(
            values,
            max_line_width=_options["linewidth"],
            separator=", ",
            prefix="tensor(",
            formatter={"all": lambda x: style(x).rjust(width)},
            threshold=_options["threshold"],
            edgeitems=_options["edgeitems"],
        )
    ]
    implied = (_core.default_float(), dtype.int64, dtype.bool)
    if not values.size and values.ndim != 1:
        parts.append(f"size={values.shape}")
    if tensor.dtype not in (implied if values.size else implied[:1]):
        parts.append(f"dtype={tensor.dtype}")
    if values.ndim > tensor.ndim:
        parts.append(f"vmap_dims={values.ndim - tensor.ndim}")
    return f"tensor({', '.join(parts + _place_on_tape(tensor))})"


def _place_on_tape(tensor: Tensor) -> list[str]:
    if not tensor.requires_grad:
        return []
    return [f"grad_fn={tensor.grad_fn}" if tensor.grad_fn else "requires_grad=True"]


def as_html(tensor: Tensor) -> str | None:
    """The first matrix, shaded by sign and size. A lone number is better as text."""
    if tensor.numel() < 2 or _core.levels_of(tensor._array):
        return None
    first = (0,) * max(tensor.ndim - 2, 0)
    matrix = np.atleast_2d(array_to_numpy(tensor._array)[first])
    rows, columns = (
        np.r_[:_HTML_EDGE, size - _HTML_EDGE : size] if size > 2 * _HTML_EDGE else np.arange(size)
        for size in matrix.shape
    )
    shown = matrix[np.ix_(rows, columns)]
    style = _float_style(shown) if tensor.is_floating_point() else str
    sizes = np.abs(shown.astype(np.float64))
    largest = sizes[np.isfinite(sizes)].max(initial=0) or 1

    def cell(value: Any) -> Cell:
        return Cell(style(value), f"background:{shade(float(value) / largest, 0.5)}")

    def gapped(items: list[Any], size: int, gap: Any) -> list[Any]:
        return [*items[:_HTML_EDGE], gap, *items[_HTML_EDGE:]] if len(items) < size else items

    height, width = matrix.shape
    head = gapped([Cell(str(column)) for column in columns], width, Cell("…"))
    body = [
        [
            Cell(str(row) * (tensor.ndim > 1), "font-weight:bold"),
            *gapped([*map(cell, values)], width, Cell("…")),
        ]
        for row, values in zip(rows, shown, strict=True)
    ]
    facts = [f"{type(tensor).__name__} {tuple(tensor.shape)}", tensor.dtype.name]
    facts += _place_on_tape(tensor) + [f"showing {list(first)}"] * bool(first)
    return table(", ".join(facts), [Cell(""), *head], gapped(body, height, [Cell("⋮")]))
