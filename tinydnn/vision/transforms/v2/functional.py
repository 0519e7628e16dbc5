"""The functions of ``transforms.functional``, with the names and the few more that v2 adds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.vision.transforms.functional import (
    InterpolationMode,
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    affine,
    autocontrast,
    center_crop,
    convert_image_dtype,
    crop,
    equalize,
    erase,
    five_crop,
    gaussian_blur,
    get_dimensions,
    get_image_num_channels,
    get_image_size,
    hflip,
    invert,
    normalize,
    pad,
    perspective,
    pil_to_tensor,
    posterize,
    resize,
    resized_crop,
    rgb_to_grayscale,
    rotate,
    solarize,
    ten_crop,
    to_grayscale,
    to_pil_image,
    to_tensor,
    vflip,
)
from tinydnn.vision.transforms.functional._arguments import AnyImage
from tinydnn.vision.transforms.functional._conversion import channels_first

__all__ = [
    "InterpolationMode", "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue",
    "adjust_saturation", "adjust_sharpness", "affine", "autocontrast", "center_crop",
    "convert_image_dtype", "crop", "equalize", "erase", "five_crop", "gaussian_blur",
    "gaussian_noise", "get_dimensions", "get_image_num_channels", "get_image_size",
    "get_num_channels", "get_size", "grayscale_to_rgb", "hflip", "horizontal_flip", "invert",
    "normalize", "pad", "permute_channels", "perspective", "pil_to_tensor", "posterize", "resize",
    "resized_crop", "rgb_to_grayscale", "rotate", "solarize", "ten_crop", "to_dtype",
    "to_grayscale", "to_image", "to_pil_image", "to_tensor", "vertical_flip", "vflip",
]  # fmt: skip

horizontal_flip, vertical_flip, get_num_channels = hflip, vflip, get_image_num_channels


def get_size(inpt: Tensor | Image.Image) -> list[int]:
    """[height, width]."""
    return get_dimensions(inpt)[1:]


def to_image(inpt: Any) -> Tensor:
    """A PIL image, an (H, W, C) array or a tensor as a (..., C, H, W) tensor of the same values."""
    if isinstance(inpt, (Image.Image, np.ndarray)):
        return channels_first("to_image", inpt)
    get_dimensions(inpt)
    image: Tensor = inpt[None] if inpt.ndim == 2 else inpt
    return image


def to_dtype(inpt: Tensor, dtype: tinydnn.dtype = tinydnn.float32, scale: bool = False) -> Tensor:
    """Change the dtype, and with `scale` also the range, as ``convert_image_dtype`` does."""
    return convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)


def grayscale_to_rgb(inpt: AnyImage) -> AnyImage:
    """An image of one channel with three equal ones."""
    if isinstance(inpt, Image.Image):
        return inpt.convert("RGB")
    return inpt if get_num_channels(inpt) >= 3 else rgb_to_grayscale(inpt, 3)


def permute_channels(inpt: AnyImage, permutation: Sequence[int]) -> AnyImage:
    """Channel i of the result is channel ``permutation[i]`` of the image."""
    if len(permutation) != (channels := get_num_channels(inpt)):
        raise ValueError(f"permute_channels: {permutation} does not fit {channels} channels")
    if isinstance(inpt, Image.Image):
        return to_pil_image(permute_channels(pil_to_tensor(inpt), permutation))
    return inpt[..., list(permutation), :, :]


def gaussian_noise(
    inpt: Tensor, mean: float = 0.0, sigma: float = 0.1, clip: bool = True
) -> Tensor:
    """Add normal noise to a float or uint8 tensor. The settings are on a scale where white is 1."""
    if not isinstance(inpt, Tensor) or not (
        inpt.is_floating_point() or inpt.dtype is tinydnn.uint8
    ):
        raise ValueError("gaussian_noise: expected a float or uint8 tensor; use ToImage first")
    if sigma < 0:
        raise ValueError(f"gaussian_noise: sigma must not be negative, got {sigma}")
    noise, top = tinydnn.randn(inpt.shape) * sigma + mean, 1 if inpt.is_floating_point() else 255
    noisy = inpt + (noise if top == 1 else (noise * top).int())
    return (noisy.clamp(0, top) if clip else noisy).to(inpt.dtype)
