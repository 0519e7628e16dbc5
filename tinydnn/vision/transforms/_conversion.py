"""Transforms that change an image's type or its range of values."""

from __future__ import annotations

from typing import Any

from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.vision.transforms import functional as F
from tinydnn.vision.transforms._base import Params, Transform
from tinydnn.vision.transforms.functional._conversion import Statistic


class ToTensor:
    """A PIL image or an (H, W, C) array as a (C, H, W) tensor. Bytes become floats in [0, 1]."""

    def __call__(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class PILToTensor:
    """A PIL image's values as they are, with shape (channels, height, width)."""

    def __call__(self, pic: Image.Image) -> Tensor:
        return F.pil_to_tensor(pic)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ToPILImage:
    """A (C, H, W) tensor or an (H, W, C) array as a PIL image. Floats in [0, 1] become bytes."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Image.Image:
        return F.to_pil_image(pic, self.mode)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({f'mode={self.mode}' if self.mode else ''})"


class ConvertImageDtype(Transform):
    """Changes the dtype and the range: white is 1 in floats, and the largest in integers."""

    def __init__(self, dtype: tinydnn.dtype = tinydnn.float32) -> None:
        super().__init__()
        self.dtype = dtype

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.convert_image_dtype(inpt, self.dtype)


class Normalize(Transform):
    """``(image - mean) / std``, with a mean and a standard deviation for each channel."""

    def __init__(self, mean: Statistic, std: Statistic, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.normalize(inpt, self.mean, self.std, self.inplace)
