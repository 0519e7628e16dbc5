"""Rotations, affine maps and changes of perspective.

Each is a 3 by 3 matrix that takes a point (x, y, 1) of the result to its source in the image. Pixel
(0, 0) is the square from (0, 0) to (1, 1).
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.nn.functional import grid_sample
from tinydnn.vision.transforms.functional._arguments import (
    AnyImage,
    Fill,
    Interpolation,
    InterpolationMode,
    as_float_batch,
    dimensions,
    fill_values,
    pair,
    pillow_fill,
    pillow_filter,
    tensor_mode,
)


def affine(
    img: AnyImage,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> AnyImage:
    """Shear, turn clockwise and scale about `center`, and then move. Angles are in degrees."""
    _, height, width = dimensions("affine", img)
    if scale <= 0 or len(translate) != 2:
        raise ValueError(f"affine: needs a positive scale and an (x, y), got {scale}, {translate}")
    shears = (shear, 0) if isinstance(shear, numbers.Real) else pair("affine", "shear", shear)
    middle = (width / 2, height / 2) if center is None else center
    matrix = _undoing(angle, translate, scale, shears, middle)
    if isinstance(img, Tensor):
        return _sampled("affine", img, matrix, height, width, interpolation, fill)
    how = matrix[:2].ravel().tolist(), pillow_filter(interpolation)
    return img.transform(
        img.size, Image.Transform.AFFINE, *how, 1, pillow_fill("affine", fill, img)
    )


def rotate(
    img: AnyImage,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Any = None,
    fill: Fill = None,
) -> AnyImage:
    """Turn counter-clockwise by `angle` degrees. `expand` makes the result large enough for all."""
    _, height, width = dimensions("rotate", img)
    if isinstance(img, Image.Image):
        color = pillow_fill("rotate", fill, img)
        return img.rotate(angle, pillow_filter(interpolation), expand, center, fillcolor=color)
    middle = (width / 2, height / 2) if center is None else center
    matrix = _undoing(-angle, (0, 0), 1, (0, 0), middle)
    if expand:
        corners = (matrix[:2] @ [[0, 0, width, width], [0, height, 0, height], [1] * 4]).round(4)
        across, down = (np.ceil(corners.max(1)) - np.floor(corners.min(1))).astype(int).tolist()
        matrix[:, 2] = matrix @ [(width - across) / 2, (height - down) / 2, 1]
        height, width = down, across
    return _sampled("rotate", img, matrix, height, width, interpolation, fill)


def perspective(
    img: AnyImage,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> AnyImage:
    """The change of perspective that takes four (x, y) `startpoints` to the `endpoints`."""
    _, height, width = dimensions("perspective", img)
    if len(startpoints) != 4 or len(endpoints) != 4:
        raise ValueError("perspective: expected four startpoints and four endpoints")
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    solution = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints), rcond=None)[0]
    entries: Any = solution.astype(np.float32).tolist()  # torchvision's precision, for its pixels
    if isinstance(img, Tensor):
        matrix = np.reshape([*entries, 1], (3, 3))
        return _sampled("perspective", img, matrix, height, width, interpolation, fill)
    how = entries, pillow_filter(interpolation), 1, pillow_fill("perspective", fill, img)
    return img.transform(img.size, Image.Transform.PERSPECTIVE, *how)


def _undoing(
    angle: float,
    move: Sequence[float],
    scale: float,
    shears: Sequence[Any],
    center: Sequence[float],
) -> NDArray[Any]:
    turn, along_x, along_y = map(math.radians, (angle, *shears))
    # Where the x axis points after the shear along y and the turn; y's shear is a multiple of it.
    x = np.array([math.cos(turn - along_y), math.sin(turn - along_y)]) / math.cos(along_y)
    y = np.array([-math.sin(turn), math.cos(turn)]) - x * math.tan(along_x)
    matrix = np.eye(3)
    matrix[:2, :2] = np.array([[y[1], -y[0]], [-x[1], x[0]]]) / scale  # the determinant is 1
    matrix[:2, 2] = center - (matrix[:2, :2] * np.add(center, move)).sum(1)
    return matrix


def _sampled(
    op: str,
    img: Tensor,
    matrix: NDArray[Any],
    height: int,
    width: int,
    how: Interpolation,
    fill: Fill,
) -> Tensor:
    mode = tensor_mode(op, how, "nearest", "bilinear")
    channels, rows, columns = dimensions(op, img)
    xs, ys = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5
    to_grid = np.array([[2 / columns, 0, -1], [0, 2 / rows, -1], [0, 0, 1]]) @ matrix

    def sample(batch: Tensor) -> Tensor:
        x, y, depth = (
            batch.new_tensor(a * xs) + batch.new_tensor(b * ys + c) for a, b, c in to_grid
        )
        grid = tinydnn.stack([x / depth, y / depth], -1)[None]
        result = grid_sample(batch, grid.expand(len(batch), -1, -1, -1), mode, "zeros", False)
        if fill is None:
            return result
        covered = grid_sample(batch.new_ones(1, 1, rows, columns), grid, mode, "zeros", False)
        color = batch.new_tensor(fill_values(op, fill, channels)).view(-1, 1, 1)
        if mode == "nearest":
            return tinydnn.where(covered > 0.5, result, color)
        return result * covered + color * (1 - covered)

    return as_float_batch(img, sample)
