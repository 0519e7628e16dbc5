"""Transforms that only v2 has, and those that differ there by taking a whole sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.vision.transforms import _containers
from tinydnn.vision.transforms._base import Params, Transform
from tinydnn.vision.transforms._containers import Step, in_turn
from tinydnn.vision.transforms.v2 import functional as F


class Compose(Transform):
    """Applies transforms one after another."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        super().__init__()
        self.transforms = transforms

    def forward(self, *inputs: Any) -> Any:
        return in_turn(self.transforms, inputs)

    def __repr__(self) -> str:
        return repr(_containers.Compose(self.transforms))


class Identity(Transform):
    """Changes nothing."""

    def forward(self, *inputs: Any) -> Any:
        return in_turn((), inputs)


class ToPureTensor(Identity):
    """Changes nothing, since tinydnn's images are plain tensors already."""


class Lambda(Transform):
    """Applies a function to the parts of a sample that have one of `types`, or to all of them."""

    _transformed_types = (object,)

    def __init__(self, lambd: Step, *types: type) -> None:
        super().__init__()
        self.lambd, self.types = lambd, types or (object,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self.lambd(inpt) if isinstance(inpt, self.types) else inpt


class _Conversion(Transform):
    _may_find_nothing = True


class ToImage(_Conversion):
    """A PIL image or an (H, W, C) array as a (C, H, W) tensor of the same values."""

    _transformed_types = (Tensor, Image.Image, np.ndarray)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_image(inpt)


class ToTensor(_Conversion):
    """A PIL image or an (H, W, C) array as a (C, H, W) tensor. Bytes become floats in [0, 1]."""

    _transformed_types = (Image.Image, np.ndarray)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_tensor(inpt)


class PILToTensor(_Conversion):
    """A PIL image's values as they are, with shape (channels, height, width)."""

    _transformed_types = (Image.Image,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.pil_to_tensor(inpt)


class ToPILImage(_Conversion):
    """A (C, H, W) tensor or an (H, W, C) array as a PIL image. Floats in [0, 1] become bytes."""

    _transformed_types = (Tensor, np.ndarray)

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_pil_image(inpt, self.mode)


class ToDtype(_Conversion):
    """Changes a tensor's dtype, and with `scale` also its range, as ConvertImageDtype does."""

    _transformed_types = (Tensor,)

    def __init__(self, dtype: tinydnn.dtype, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, tinydnn.dtype):
            raise ValueError(f"ToDtype: expected one dtype (tinydnn lacks tv_tensors), got {dtype}")
        self.dtype, self.scale = dtype, scale

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_dtype(inpt, self.dtype, self.scale)


class RGB(Transform):
    """Gives an image of one channel three equal ones."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.grayscale_to_rgb(inpt)


class GaussianNoise(Transform):
    """Adds normal noise to a float or uint8 tensor, on a scale where white is 1."""

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__()
        self.mean, self.sigma, self.clip = mean, sigma, clip

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.gaussian_noise(inpt, self.mean, self.sigma, self.clip)
