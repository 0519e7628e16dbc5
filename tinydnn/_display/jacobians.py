"""A picture of two Jacobians and their difference, for a failed gradient check in a notebook."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn._display.html import NOT_MATH, escaped, shade

_MOST_CELLS = 48  # along each side
_SIDE = 216  # in pixels
_OUTLINE = ' stroke="#000"'


def _shrunk(matrix: NDArray[Any]) -> NDArray[Any]:
    """Each block of a large matrix as its entry of the largest size, so that no fault is lost."""
    for axis in (0, 1):
        blocks = np.array_split(matrix, min(matrix.shape[axis], _MOST_CELLS), axis)
        largest = (np.take_along_axis(x, abs(x).argmax(axis, keepdims=True), axis) for x in blocks)
        matrix = np.concatenate(list(largest), axis)
    return matrix


def _largest(*matrices: NDArray[Any]) -> float:
    return max(float(abs(x[np.isfinite(x)]).max(initial=0)) for x in matrices)


def _panel(title: str, matrix: NDArray[Any], scale: float, outlined: NDArray[Any] | None) -> str:
    cells = _shrunk(matrix)
    marks = np.zeros(cells.shape) if outlined is None else _shrunk(outlined.astype(int))
    # A single row or column is drawn as a band, not as a line.
    size = min(_SIDE / max(cells.shape), 36)
    height, width = (max(size, min(36, _SIDE / 4 / count)) for count in cells.shape)
    rects = "".join(
        f'<rect x="{j * width:.1f}" y="{i * height:.1f}" width="{width:.1f}" height="{height:.1f}" '
        f'fill="{shade(value / (scale or 1), 1)}"{_OUTLINE * int(marks[i, j])}>'
        f"<title>{value:.6g}</title></rect>"
        for (i, j), value in np.ndenumerate(cells)
        if value or marks[i, j]
    )
    return (
        f'<div>{title}<br/><svg width="{width * cells.shape[1]:.0f}" '
        f'height="{height * cells.shape[0]:.0f}" style="background:#fff;outline:1px solid #999">'
        f"{rects}</svg><br/>full colour: ±{scale:.3g}</div>"
    )


def as_html(
    subject: str, analytical: NDArray[Any], numerical: NDArray[Any], wrong: NDArray[np.bool_]
) -> str:
    with np.errstate(invalid="ignore"):
        difference = analytical - numerical
    scale = _largest(analytical, numerical)
    panels = (
        _panel("analytical", analytical, scale, None),
        _panel("numerical", numerical, scale, None),
        _panel("difference", difference, _largest(difference), wrong),
    )
    rows, columns = wrong.shape
    return (
        f'<div {NOT_MATH} style="font-family:monospace">The Jacobian of {escaped(subject)}: '
        f"{wrong.sum()} of {rows} by {columns} entries differ, and are outlined.<br/>A row is an "
        "element of the output, and a column one of the input. Blue is positive, red negative and "
        f'yellow NaN.<div style="display:flex;flex-wrap:wrap;gap:24px;margin:8px 0">'
        f"{''.join(panels)}</div></div>"
    )


def show_in_notebook(error: Any) -> None:
    """Jupyter shows only the text of an error that is raised."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel") and (html := error._repr_html_()):
        ipython.display.display_html(html, raw=True)
