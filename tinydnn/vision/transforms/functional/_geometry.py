"""Resizing, padding, cropping and flipping."""

from __future__ import annotations

import numbers
import operator
import warnings
from typing import Any

import numpy as np
from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.nn.functional import interpolate
from tinydnn.onnx import is_in_onnx_export
from tinydnn.vision.transforms.functional._arguments import (
    AnyImage,
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    as_float_batch,
    dimensions,
    fill_values,
    height_and_width,
    pillow_fill,
    pillow_filter,
    tensor_mode,
)


def resized_size(
    height: int, width: int, size: Size | None, max_size: int | None
) -> tuple[int, int]:
    if size is not None and not isinstance(size, numbers.Real) and np.size(size) != 1:
        if max_size is not None:
            raise ValueError(
                f"resize: max_size needs size to be the shorter edge alone, got {size}"
            )
        return height_and_width("resize", size)
    short, long = sorted((height, width))
    if size is None:
        if max_size is None:
            raise ValueError("resize: give a size or a max_size")
        new = int(max_size * short / long), max_size
    else:
        edge = height_and_width("resize", size)[0]
        new = edge, int(edge * long / short)
        if max_size is not None and max_size <= edge:
            raise ValueError(f"resize: max_size must exceed size {edge}, got {max_size}")
        if max_size is not None and new[1] > max_size:
            new = int(max_size * edge / new[1]), max_size
    return new if height < width else (new[1], new[0])


def resize(
    img: AnyImage,
    size: Size | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> AnyImage:
    """Resize to (height, width), or the shorter edge to `size`, the longer within `max_size`."""
    _, height, width = dimensions("resize", img)
    new = resized_size(height, width, size, max_size)
    if not is_in_onnx_export() and new == (height, width):  # a file takes all sizes one way
        return img
    if isinstance(img, Image.Image):
        if antialias is False:
            warnings.warn("resize: a PIL image is always antialiased", stacklevel=2)
        return img.resize(new[::-1], pillow_filter(interpolation))
    mode = tensor_mode("resize", interpolation, "nearest", "nearest-exact", "bilinear", "bicubic")
    if mode.startswith("nearest"):  # by indices, so that large integers keep their values
        for dim in (-2, -1):
            places = tinydnn.arange(img.shape[dim], dtype=tinydnn.float32).view(1, 1, -1)
            img = img.index_select(dim, interpolate(places, new[dim], mode=mode).view(-1).long())
        return img
    return as_float_batch(img, lambda x: interpolate(x, new, mode=mode, antialias=bool(antialias)))


def margins(op: str, padding: Any) -> list[int]:
    """Left, top, right and bottom."""
    given: list[Any] = [padding] if isinstance(padding, numbers.Real) else list(padding)
    if len(given) not in (1, 2, 4):
        raise ValueError(f"{op}: padding must be 1, 2 or 4 integers, got {padding!r}")
    return [operator.index(each) for each in given] * (4 // len(given))


def pad(img: AnyImage, padding: Size, fill: Fill = 0, padding_mode: Any = "constant") -> AnyImage:
    """Add a border: one width, (left and right, top and bottom), or (left, top, right, bottom).

    `padding_mode` is "constant", "edge", "reflect" or "symmetric". A negative width crops.
    """
    _, height, width = dimensions("pad", img)
    left, top, right, bottom = margins("pad", padding)
    if padding_mode == "constant":
        return _window(img, -top, -left, top + height + bottom, left + width + right, fill)
    if padding_mode not in ("edge", "reflect", "symmetric"):
        raise ValueError(
            f"pad: padding_mode is constant, edge, reflect or symmetric, got {padding_mode!r}"
        )

    def sources(size: int, before: int, after: int) -> Any:
        kept = np.arange(max(-before, 0), size + min(after, 0))
        return np.pad(kept, (max(before, 0), max(after, 0)), padding_mode)

    rows, columns = sources(height, top, bottom), sources(width, left, right)
    if isinstance(img, Tensor):
        return img.index_select(-2, tinydnn.tensor(rows)).index_select(-1, tinydnn.tensor(columns))
    padded = Image.fromarray(np.asarray(img).take(rows, 0).take(columns, 1))
    if padded.mode != img.mode:
        padded = Image.frombytes(img.mode, padded.size, padded.tobytes())
    return _with_palette(padded, img)


def _with_palette(new: Image.Image, old: Image.Image) -> Image.Image:
    if old.mode == "P":
        new.putpalette(old.getpalette() or [])
    return new


def _window(img: AnyImage, top: int, left: int, height: int, width: int, fill: Fill) -> AnyImage:
    """A copy of a rectangle, with `fill` wherever it lies outside the image."""
    if isinstance(img, Image.Image):
        canvas = Image.new(img.mode, (width, height), pillow_fill("pad", fill, img))
        canvas.paste(img, (-left, -top))
        return _with_palette(canvas, img)
    values = fill_values("pad", fill, dimensions("pad", img)[0])
    result = img.new_full((*img.shape[:-2], height, width), values[0])
    if len(set(values)) > 1:
        result[...] = img.new_tensor(values).view(-1, 1, 1)
    inside = img[..., max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    y, x = max(-top, 0), max(-left, 0)
    result[..., y : y + inside.shape[-2], x : x + inside.shape[-1]] = inside
    return result


def crop(img: AnyImage, top: int, left: int, height: int, width: int) -> AnyImage:
    """A rectangle of the image. Whatever lies outside the image is 0."""
    _, rows, columns = dimensions("crop", img)
    if height < 0 or width < 0:
        raise ValueError(f"crop: the size must not be negative, got {height} by {width}")
    if isinstance(img, Image.Image):
        return img.crop((left, top, left + width, top + height))
    if 0 <= top <= rows - height and 0 <= left <= columns - width:
        return img[..., top : top + height, left : left + width]
    return _window(img, top, left, height, width, 0)


def center_crop(img: AnyImage, output_size: Size) -> AnyImage:
    """The middle of the image, padded with 0 if the image is smaller."""
    _, rows, columns = dimensions("center_crop", img)
    height, width = height_and_width("center_crop", output_size)
    top, left = (round(x / 2) if x > 0 else -(-x // 2) for x in (rows - height, columns - width))
    return crop(img, top, left, height, width)


def resized_crop(
    img: AnyImage,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> AnyImage:
    """``crop`` and then ``resize``."""
    return resize(crop(img, top, left, height, width), size, interpolation, None, antialias)


def five_crop(img: AnyImage, size: Size) -> tuple[AnyImage, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    _, rows, columns = dimensions("five_crop", img)
    height, width = height_and_width("five_crop", size)
    if height > rows or width > columns:
        raise ValueError(f"five_crop: {height} by {width} exceeds the image's {rows} by {columns}")
    tops, lefts = (0, rows - height), (0, columns - width)
    corners: list[Any] = [crop(img, top, left, height, width) for top in tops for left in lefts]
    return *corners, center_crop(img, size)


def ten_crop(img: AnyImage, size: Size, vertical_flip: bool = False) -> tuple[AnyImage, ...]:
    """``five_crop`` of the image, and then of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def hflip(img: AnyImage) -> AnyImage:
    """Swap left and right."""
    dimensions("hflip", img)
    return (
        img.flip(-1) if isinstance(img, Tensor) else img.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    )


def vflip(img: AnyImage) -> AnyImage:
    """Swap top and bottom."""
    dimensions("vflip", img)
    return (
        img.flip(-2) if isinstance(img, Tensor) else img.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    )


def erase(
    img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False
) -> Tensor:
    """Write `v` to `h` rows from row `i` and `w` columns from column `j`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase: expected a tensor, got {type(img).__name__}; use ToTensor first")
    result = img if inplace else img.clone()
    result[..., i : i + h, j : j + w] = v
    return result
