"""Between PIL images, NumPy arrays and tensors, and between ranges of values."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.vision.transforms.functional._arguments import white

Statistic = float | Sequence[float] | Tensor

# By the number of channels and the dtype. The first is the default.
_MODES = {
    (1, "uint8"): ("L",),
    (1, "int16"): ("I;16",),
    (1, "int32"): ("I",),
    (1, "float32"): ("F",),
    (2, "uint8"): ("LA",),
    (3, "uint8"): ("RGB", "YCbCr", "HSV"),
    (4, "uint8"): ("RGBA", "CMYK", "RGBX"),
}


def channels_first(op: str, pic: Image.Image | NDArray[Any]) -> Tensor:
    """A contiguous (channels, height, width) copy."""
    values = np.asarray(pic)
    if values.ndim not in (2, 3):
        raise ValueError(f"{op}: expected (height, width[, channels]), got shape {values.shape}")
    if isinstance(pic, Image.Image) and pic.mode == "1":
        values = values != 0  # Pillow's true is the byte 255
    if isinstance(pic, Image.Image) and pic.mode.startswith("I;16"):
        values = values.astype(np.int32)
    return tinydnn.from_numpy(np.atleast_3d(values).transpose(2, 0, 1).copy())


def pil_to_tensor(pic: Image.Image) -> Tensor:
    """A PIL image's values as they are, with shape (channels, height, width)."""
    if not isinstance(pic, Image.Image):
        raise TypeError(f"pil_to_tensor: expected a PIL image, got {type(pic).__name__}")
    return channels_first("pil_to_tensor", pic)


def to_tensor(pic: Image.Image | NDArray[Any]) -> Tensor:
    """A PIL image or an (H, W, C) array as a (C, H, W) tensor. Bytes become floats in [0, 1]."""
    if isinstance(pic, Image.Image):
        pic = pic.convert("L") if pic.mode == "1" else pic
    elif not isinstance(pic, np.ndarray):
        raise TypeError(f"to_tensor: expected a PIL image or an array, got {type(pic).__name__}")
    image = channels_first("to_tensor", pic)
    return image / 255 if image.dtype is tinydnn.uint8 else image


def to_pil_image(pic: Tensor | NDArray[Any], mode: str | None = None) -> Image.Image:
    """A (C, H, W) tensor or an (H, W, C) array as a PIL image. Floats in [0, 1] become bytes."""
    if isinstance(pic, Tensor):
        pic = pic.detach().float() if pic.dtype is tinydnn.bfloat16 else pic.detach()
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).numpy()
    elif not isinstance(pic, np.ndarray):
        raise TypeError(f"to_pil_image: expected a tensor or an array, got {type(pic).__name__}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"to_pil_image: an image has 2 or 3 dims, got {pic.ndim}")
    if pic.dtype.kind == "f" and mode != "F":
        pic = (pic * 255).astype(np.uint8)
    height, width, channels = np.atleast_3d(pic).shape
    modes = _MODES.get((channels, pic.dtype.name))
    if modes is None:
        error = ValueError if channels > 4 else TypeError
        raise error(f"to_pil_image: no mode has {channels} channels of {pic.dtype}")
    if mode not in (None, *modes):
        raise ValueError(f"to_pil_image: the mode of this image is one of {modes}, got {mode!r}")
    return Image.frombytes(mode or modes[0], (width, height), pic.tobytes())


def convert_image_dtype(image: Tensor, dtype: tinydnn.dtype = tinydnn.float32) -> Tensor:
    """Change the dtype and the range: floats are in [0, 1], and integers go up to their largest."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype: expected a tensor, got {type(image).__name__}")
    old, new = white(image.dtype), white(dtype)
    if old == new:
        return image.to(dtype)
    if dtype.is_floating_point:
        return (image.to(dtype if dtype is tinydnn.float64 else tinydnn.float32) / old).to(dtype)
    if not image.is_floating_point():
        if old > new:
            return (image // ((old + 1) // (new + 1))).to(dtype)
        return image.to(dtype) * ((new + 1) // (old + 1))
    precise = image if image.dtype is tinydnn.float64 else image.float()
    if dtype.itemsize >= precise.dtype.itemsize:
        raise RuntimeError(f"convert_image_dtype: {image.dtype} cannot hold the range of {dtype}")
    return (precise * (new + 0.999)).to(dtype)  # each level gets an equal share of [0, 1]


def normalize(tensor: Tensor, mean: Statistic, std: Statistic, inplace: bool = False) -> Tensor:
    """``(tensor - mean) / std``, with a mean and a standard deviation for each channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"normalize: expected a float tensor, got {found}; use ToTensor first")
    shape, dtype = tensor.shape, tensor.dtype
    if len(shape) < 3:
        raise ValueError(f"normalize: expected (..., channels, height, width), got {tuple(shape)}")
    if (means := _as_key(mean)) and (stds := _as_key(std)):
        shift, scale = _cached_statistics(means, stds, dtype, shape[-3])
    else:
        shift, scale = _statistics(mean, std, dtype, shape[-3])
    return (tensor.sub_(shift) if inplace else tensor - shift).div_(scale)


def _as_key(values: Any) -> tuple[float, ...] | None:
    """Plain numbers as a tuple. Arrays and tensors may change in place, so they give None."""
    items = tuple(values) if isinstance(values, (list, tuple)) else (values,)
    return items if {float, int, np.float32, np.float64}.issuperset(map(type, items)) else None


def _statistics(mean: Any, std: Any, dtype: tinydnn.dtype, channels: int) -> list[Tensor]:
    found = [tinydnn.as_tensor(each, dtype) for each in (mean, std)]
    found = [each.view(-1, 1, 1) if each.ndim == 1 else each for each in found]
    for each in found:
        if each.ndim > 2 and each.shape[-3] not in (1, channels):
            raise RuntimeError(
                f"normalize: mean or std has {each.shape[-3]} values, but the image has "
                f"{channels} channels"
            )
    if (found[1] == 0).any():
        raise ValueError(f"normalize: std must not be zero, got {std}")
    return found


_cached_statistics = functools.lru_cache(64)(_statistics)
