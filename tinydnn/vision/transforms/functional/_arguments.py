"""What the functions take: images, sizes, fills and interpolation modes."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from PIL import Image

import tinydnn
from tinydnn import Tensor

AnyImage = TypeVar("AnyImage", Tensor, Image.Image)
Size = int | Sequence[int]
Fill = float | Sequence[float] | None


class InterpolationMode(enum.Enum):
    """How an image is resampled. Tensors take the first four; the rest are Pillow's."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Interpolation = InterpolationMode | str | int


def as_mode(interpolation: Interpolation) -> InterpolationMode:
    """A mode, given itself, its value or Pillow's constant for it."""
    if isinstance(interpolation, int):
        return InterpolationMode[Image.Resampling(interpolation).name]
    return InterpolationMode(interpolation)


def pillow_filter(interpolation: Interpolation) -> Image.Resampling:
    return Image.Resampling[as_mode(interpolation).name.removesuffix("_EXACT")]


def tensor_mode(op: str, interpolation: Interpolation, *allowed: str) -> str:
    mode: str = as_mode(interpolation).value
    if mode not in allowed:
        raise ValueError(f"{op}: a tensor's interpolation is one of {allowed}, got {mode!r}")
    return mode


def dimensions(op: str, img: object) -> tuple[int, int, int]:
    """The channels, height and width. This is also the check that `img` is an image."""
    if isinstance(img, Image.Image):
        return len(img.getbands()), img.height, img.width
    if not isinstance(img, Tensor):
        raise TypeError(f"{op}: expected a PIL image or a tensor, got {type(img).__name__}")
    shape = img.shape
    if len(shape) < 2:
        raise TypeError(f"{op}: an image has a height and a width, got shape {tuple(shape)}")
    return shape[-3] if len(shape) > 2 else 1, shape[-2], shape[-1]


def get_dimensions(img: Tensor | Image.Image) -> list[int]:
    """[channels, height, width]."""
    return list(dimensions("get_dimensions", img))


def get_image_size(img: Tensor | Image.Image) -> list[int]:
    """[width, height]."""
    return list(dimensions("get_image_size", img)[:0:-1])


def get_image_num_channels(img: Tensor | Image.Image) -> int:
    """The number of channels."""
    return dimensions("get_image_num_channels", img)[0]


def pair(op: str, name: str, value: Any) -> tuple[Any, Any]:
    """Two numbers, given both or one that stands for both."""
    values = (value,) if isinstance(value, numbers.Real) else tuple(value)
    if len(values) not in (1, 2):
        raise ValueError(f"{op}: {name} must be one number or two, got {value!r}")
    return values[0], values[-1]


def height_and_width(op: str, size: Size) -> tuple[int, int]:
    height, width = map(int, pair(op, "size", size))
    if height < 1 or width < 1:
        raise ValueError(f"{op}: size must be positive, got {size!r}")
    return height, width


def fill_values(op: str, fill: Fill, channels: int) -> list[float]:
    """A number for each channel."""
    if isinstance(fill, dict):
        raise TypeError(f"{op}: tinydnn lacks tv_tensors, so fill cannot be a dict of their types")
    given: Any = [0] if fill is None else [fill] if isinstance(fill, numbers.Real) else fill
    if len(given) not in (1, channels):
        raise ValueError(f"{op}: fill has {len(given)} values for {channels} channels")
    return [float(value) for value in given] * (channels // len(given))


def pillow_fill(op: str, fill: Fill, img: Image.Image) -> Any:
    values = fill_values(op, fill, len(img.getbands()))
    color = tuple(values if img.mode == "F" else map(int, values))
    return color if len(color) > 1 else color[0]


def white(dtype: tinydnn.dtype) -> int:
    """The value of full intensity."""
    return 1 if dtype.is_floating_point or dtype is tinydnn.bool else tinydnn.iinfo(dtype).max


def as_float_batch(img: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of float (batch, channels, height, width) tensors to any image."""
    batch = img.reshape(img.shape[:-3].numel(), *dimensions("transform", img))
    result = function(batch if img.dtype is tinydnn.float64 else batch.float())
    if not img.is_floating_point():
        result = result.round()
    if img.dtype is tinydnn.uint8:
        result = result.clamp(0, 255)
    return result.to(img.dtype).reshape(*img.shape[:-2], *result.shape[-2:])
