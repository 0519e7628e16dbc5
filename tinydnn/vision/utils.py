"""Laying a batch of images out as one picture, and saving it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import IO, Any

from PIL import Image

import tinydnn
from tinydnn import Tensor

__all__ = ["make_grid", "save_image"]


@tinydnn.no_grad()
def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: Sequence[float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """A (channels, height, width) picture of the images, `nrow` in each row. Gray becomes RGB.

    `normalize` maps `value_range` to [0, 1]. That range is by default the batch's own, or each
    image's with `scale_each`.
    """
    images = tinydnn.stack(tensor) if isinstance(tensor, list) else tensor
    if not isinstance(images, Tensor):
        raise TypeError(f"make_grid: expected a tensor or a list, got {type(tensor).__name__}")
    if not 2 <= images.ndim <= 4 or not images.numel():
        raise ValueError(
            f"make_grid: expected an image or a batch, got shape {tuple(images.shape)}"
        )
    if nrow < 1 or padding < 0:
        raise ValueError(f"make_grid: cannot lay out rows of {nrow} with a padding of {padding}")
    images = images.detach()[(None,) * (4 - images.ndim)]
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        groups = images.split(1) if scale_each else [images]
        images = tinydnn.cat([_stretched(group, value_range) for group in groups])
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns, down, across = min(nrow, count), height + padding, width + padding
    rows = -(-count // columns)
    grid = images.new_full((channels, rows * down + padding, columns * across + padding), pad_value)
    for place, image in enumerate(images):
        top, left = place // columns * down + padding, place % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return grid


def _stretched(images: Tensor, value_range: Sequence[float] | None) -> Tensor:
    if not images.is_floating_point():
        raise TypeError(f"make_grid: normalize needs floating-point images, got {images.dtype}")
    low, high = value_range or (images.min().item(), images.max().item())
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


def save_image(
    tensor: Tensor | list[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Write images with values in [0, 1] as one picture. The keywords are ``make_grid``'s."""
    levels = (make_grid(tensor, **kwargs) * 255 + 0.5).clamp(0, 255).to(tinydnn.uint8)
    Image.fromarray(levels.permute(1, 2, 0).numpy()).save(fp, format)
