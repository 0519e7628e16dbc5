"""Transforms that resize, pad, crop, flip and erase."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import tinydnn
from tinydnn import Tensor
from tinydnn.vision.transforms import functional as F
from tinydnn.vision.transforms._base import (
    Params,
    Sometimes,
    Transform,
    below,
    common_size,
    interval,
    uniform,
)
from tinydnn.vision.transforms.functional._arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    as_mode,
    dimensions,
    fill_values,
    height_and_width,
)
from tinydnn.vision.transforms.functional._geometry import margins, resized_size


class Resize(Transform):
    """Resizes to (height, width), or the shorter edge to `size`, the longer within `max_size`."""

    def __init__(
        self,
        size: Size | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        resized_size(1, 1, size, max_size)  # checks them
        self.size, self.interpolation = size, as_mode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.resize(inpt, self.size, self.interpolation, self.max_size, self.antialias)


class Pad(Transform):
    """Adds a border, as ``functional.pad`` does."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        margins("Pad", padding)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.pad(inpt, self.padding, self.fill, self.padding_mode)


class _Crop(Transform):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = height_and_width(type(self).__name__, size)


class CenterCrop(_Crop):
    """The middle of the image, padded with 0 if the image is smaller."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.center_crop(inpt, self.size)


class FiveCrop(_Crop):
    """A tuple of the four corners and the middle."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.five_crop(inpt, self.size)


class TenCrop(_Crop):
    """A tuple of the four corners and the middle, of the image and then of its mirror image."""

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.ten_crop(inpt, self.size, self.vertical_flip)


class RandomCrop(_Crop):
    """Pads the image, and then crops it at a random place."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(size)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """A random (top, left, height, width) within the image."""
        down, across = places_for(img, output_size)
        return below(down), below(across), output_size[0], output_size[1]

    def make_params(self, flat_inputs: list[Any]) -> Params:
        common_size(self, flat_inputs)
        padded = {id(each): self._padded(each) for each in flat_inputs}
        return {"padded": padded, "box": self.get_params(padded[id(flat_inputs[0])], self.size)}

    def transform(self, inpt: Any, params: Params) -> Any:
        padded = params["padded"].get(id(inpt))
        return F.crop(self._padded(inpt) if padded is None else padded, *params["box"])

    def _padded(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = dimensions("RandomCrop", img)
            lacking = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
            img = F.pad(img, lacking, self.fill, self.padding_mode) if any(lacking) else img
        return img


def places_for(img: Any, size: Sequence[int]) -> tuple[int, int]:
    """At how many rows and columns a crop can start."""
    _, height, width = dimensions("RandomCrop", img)
    if height < size[0] or width < size[1]:
        raise ValueError(
            f"RandomCrop: size {tuple(size)} exceeds the image's {(height, width)}; pass "
            "pad_if_needed=True"
        )
    return height - size[0] + 1, width - size[1] + 1


def _rectangles(area: int, scale: Sequence[float], ratio: Sequence[float]) -> Iterator[list[int]]:
    """Ten tries at two sides, whose product is within `scale` of `area` and quotient in `ratio`."""
    for _ in range(10):
        side = math.sqrt(area * uniform(*scale))
        stretch = math.exp(uniform(*map(math.log, ratio)) / 2)
        yield [round(side * stretch), round(side / stretch)]


class RandomResizedCrop(_Crop):
    """Crops a random share `scale` of the area, with a random width over height, and resizes it."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(size)
        self.scale, self.ratio = interval(self, "scale", scale), interval(self, "ratio", ratio)
        self.interpolation, self.antialias = as_mode(interpolation), antialias

    @staticmethod
    def get_params(
        img: Any, scale: Sequence[float], ratio: Sequence[float]
    ) -> tuple[int, int, int, int]:
        """A random (top, left, height, width) within the image, or else its middle."""
        _, rows, columns = dimensions("RandomResizedCrop", img)
        for width, height in _rectangles(rows * columns, scale, ratio):
            if 0 < height <= rows and 0 < width <= columns:
                return below(rows - height + 1), below(columns - width + 1), height, width
        height, width = (
            min(rows, round(columns / min(ratio))),
            min(columns, round(rows * max(ratio))),
        )
        return (rows - height) // 2, (columns - width) // 2, height, width

    def make_params(self, flat_inputs: list[Any]) -> Params:
        common_size(self, flat_inputs)
        return {"box": self.get_params(flat_inputs[0], self.scale, self.ratio)}

    def transform(self, inpt: Any, params: Params) -> Any:
        cropped = F.crop(inpt, *params["box"])
        return F.resize(cropped, self.size, self.interpolation, None, self.antialias)


class RandomHorizontalFlip(Sometimes):
    """Swaps left and right with probability `p`."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.hflip(inpt)


class RandomVerticalFlip(Sometimes):
    """Swaps top and bottom with probability `p`."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.vflip(inpt)


class RandomErasing(Sometimes):
    """With probability `p`, fills a random rectangle of a tensor with `value` or "random" noise."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        self.scale, self.ratio = interval(self, "scale", scale), interval(self, "ratio", ratio)
        if self.scale[0] < 0 or self.scale[1] > 1:
            raise ValueError(f"RandomErasing: scale must be within 0 and 1, got {scale}")
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value is numbers or 'random', got {value!r}")
        self.value, self.inplace = value, inplace

    @staticmethod
    def get_params(
        img: Tensor, scale: Sequence[float], ratio: Sequence[float], value: Fill = None
    ) -> tuple[int, int, int, int, Tensor]:
        """A random (top, left, height, width), and what to write there; None means noise."""
        channels, rows, columns = dimensions("RandomErasing", img)
        for height, width in _rectangles(rows * columns, scale, ratio):
            if height < rows and width < columns:
                if value is None:
                    patch = tinydnn.randn(channels, height, width)
                else:
                    patch = tinydnn.tensor(fill_values("RandomErasing", value, channels))[
                        :, None, None
                    ]
                return below(rows - height + 1), below(columns - width + 1), height, width, patch
        return 0, 0, rows, columns, img

    def make_params(self, flat_inputs: list[Any]) -> Params:
        value = None if isinstance(self.value, str) else self.value
        return {"patch": self.get_params(flat_inputs[0], self.scale, self.ratio, value)}

    def transform(self, inpt: Any, params: Params) -> Any:
        top, left, height, width, patch = params["patch"]
        return F.erase(inpt, top, left, height, width, patch, self.inplace)
