"""Changes of color, tone and sharpness."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageOps

import tinydnn
from tinydnn import Tensor
from tinydnn.nn.functional import conv2d
from tinydnn.vision.transforms.functional._arguments import (
    AnyImage,
    Size,
    as_float_batch,
    dimensions,
    pair,
    white,
)
from tinydnn.vision.transforms.functional._conversion import (
    convert_image_dtype,
    pil_to_tensor,
    to_pil_image,
)
from tinydnn.vision.transforms.functional._geometry import pad


def _check(op: str, img: Tensor | Image.Image, factor: float = 0) -> int:
    """Check the arguments, and return the number of channels."""
    channels = dimensions(op, img)[0]
    if isinstance(img, Tensor) and (channels not in (1, 3) or img.ndim < 3):
        raise TypeError(f"{op}: expected (..., 1 or 3, height, width), got {tuple(img.shape)}")
    if factor < 0:
        raise ValueError(f"{op}: the factor must not be negative, got {factor}")
    return channels


def _away_from(base: Tensor | float, img: Tensor, factor: float) -> Tensor:
    """`base` at a factor of 0, and `img` at 1."""
    mixed = img * float(factor) + base * (1.0 - factor)
    return mixed.clamp(0, white(img.dtype)).to(img.dtype)


def rgb_to_grayscale(img: AnyImage, num_output_channels: int = 1) -> AnyImage:
    """The luma, in one channel or in three equal ones."""
    channels = _check("rgb_to_grayscale", img)
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale: gives 1 or 3 channels, not {num_output_channels}")
    if isinstance(img, Image.Image):
        return img.convert("L").convert("RGB" if num_output_channels == 3 else "L")
    if channels == 3:
        red, green, blue = img.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return tinydnn.cat([img] * num_output_channels, -3)


def adjust_brightness(img: AnyImage, brightness_factor: float) -> AnyImage:
    """Scale the brightness. A factor of 0 gives black, and 1 leaves the image unchanged."""
    _check("adjust_brightness", img, brightness_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Brightness(img).enhance(brightness_factor)
    return _away_from(0, img, brightness_factor)


def adjust_contrast(img: AnyImage, contrast_factor: float) -> AnyImage:
    """Scale the contrast. A factor of 0 gives the mean gray, and 1 leaves the image unchanged."""
    _check("adjust_contrast", img, contrast_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Contrast(img).enhance(contrast_factor)
    gray = rgb_to_grayscale(img)
    mean = (gray if gray.is_floating_point() else gray.float()).mean((-2, -1), keepdim=True)
    return _away_from(mean, img, contrast_factor)


def adjust_saturation(img: AnyImage, saturation_factor: float) -> AnyImage:
    """Scale the saturation. A factor of 0 gives grayscale, and 1 leaves the image unchanged."""
    channels = _check("adjust_saturation", img, saturation_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Color(img).enhance(saturation_factor)
    return img if channels == 1 else _away_from(rgb_to_grayscale(img), img, saturation_factor)


def adjust_sharpness(img: AnyImage, sharpness_factor: float) -> AnyImage:
    """Change the sharpness. A factor of 0 blurs, 1 leaves the image unchanged, and 2 sharpens."""
    _check("adjust_sharpness", img, sharpness_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Sharpness(img).enhance(sharpness_factor)
    if min(img.shape[-2:]) < 3:
        return img
    smooth = img.clone()
    smooth[..., 1:-1, 1:-1] = _filtered(img, np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]))
    return _away_from(smooth, img, sharpness_factor)


def adjust_hue(img: AnyImage, hue_factor: float) -> AnyImage:
    """Turn the hue by a fraction of the color wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: the factor must be from -0.5 to 0.5, got {hue_factor}")
    if _check("adjust_hue", img) == 1 and getattr(img, "mode", None) != "P":
        return img
    if isinstance(img, Image.Image):
        levels, shift = list(range(256)), int(hue_factor * 255)
        table = levels[shift:] + levels[:shift] + levels * 2
        return img.convert("HSV").point(table).convert(img.mode)
    colors = img if img.dtype is tinydnn.float64 else convert_image_dtype(img)
    red, green, blue = colors.split(1, -3)
    value = colors.amax(-3, keepdim=True)
    chroma = value - colors.amin(-3, keepdim=True)
    others = tinydnn.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = tinydnn.where(value == red, green - blue, others) / chroma.masked_fill(chroma == 0, 1)
    # A channel is at `value` for a third of the wheel and lower by `chroma` for another third.
    place = (sixths + 6 * hue_factor + colors.new_tensor([5, 3, 1]).view(3, 1, 1)) % 6
    turned = value - chroma * tinydnn.minimum(place, 4 - place).clamp(0, 1)
    return convert_image_dtype(turned, img.dtype)


def adjust_gamma(img: AnyImage, gamma: float, gain: float = 1) -> AnyImage:
    """``gain * img ** gamma``, on a scale where white is 1."""
    _check("adjust_gamma", img, gamma)
    if isinstance(img, Image.Image):
        table = [int(255.999 * gain * (level / 255) ** gamma) for level in range(256)]
        return img.convert("RGB").point(table * 3).convert(img.mode)
    levels = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * levels**gamma).clamp(0, 1), img.dtype)


def invert(img: AnyImage) -> AnyImage:
    """Invert the colors."""
    _check("invert", img)
    return ImageOps.invert(img) if isinstance(img, Image.Image) else white(img.dtype) - img


def posterize(img: AnyImage, bits: int) -> AnyImage:
    """Keep the highest `bits` bits of each value."""
    _check("posterize", img)
    if not 0 <= bits <= 8:
        raise ValueError(f"posterize: bits must be from 0 to 8, got {bits}")
    if isinstance(img, Image.Image):
        return ImageOps.posterize(img, bits) if bits else Image.new(img.mode, img.size)
    if img.is_floating_point():
        return (img * (1 << bits)).floor().clamp(0, (1 << bits) - 1) / (1 << bits)
    step = (white(img.dtype) + 1) >> bits
    return img - img % max(step, 1) if bits else tinydnn.zeros_like(img)


def solarize(img: AnyImage, threshold: Any) -> AnyImage:
    """Invert the values from `threshold` up."""
    _check("solarize", img)
    if isinstance(img, Image.Image):
        return ImageOps.solarize(img, threshold)
    if threshold > white(img.dtype):
        raise TypeError(
            f"solarize: threshold {threshold} is beyond the range of {img.dtype} images"
        )
    return tinydnn.where(img >= threshold, invert(img), img)


def autocontrast(img: AnyImage) -> AnyImage:
    """Stretch each channel so that it goes from black to white."""
    _check("autocontrast", img)
    if isinstance(img, Image.Image):
        return ImageOps.autocontrast(img)
    levels, top = img if img.is_floating_point() else img.float(), white(img.dtype)
    low = levels.amin((-2, -1), keepdim=True)
    span = levels.amax((-2, -1), keepdim=True) - low
    scale = span.masked_fill(span == 0, top).reciprocal() * top
    return tinydnn.where(span == 0, levels, (levels - low) * scale).clamp(0, top).to(img.dtype)


def equalize(img: AnyImage) -> AnyImage:
    """Flatten each channel's histogram, over 256 levels."""
    _check("equalize", img)
    if isinstance(img, Image.Image):
        return ImageOps.equalize(img)
    planes = convert_image_dtype(img, tinydnn.uint8).flatten(0, -3)
    done = [pil_to_tensor(ImageOps.equalize(to_pil_image(plane))) for plane in planes]
    return convert_image_dtype(tinydnn.cat(done).view(img.shape), img.dtype)


def gaussian_blur(
    img: AnyImage, kernel_size: Size, sigma: float | Sequence[float] | None = None
) -> AnyImage:
    """Blur, reflecting the image at its edges. A pair of sizes or of sigmas is (x, y)."""
    dimensions("gaussian_blur", img)
    if isinstance(img, Image.Image):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = pair("gaussian_blur", "kernel_size", kernel_size)
    given = [0.15 * size + 0.35 for size in sizes] if sigma is None else sigma
    sigmas = pair("gaussian_blur", "sigma", given)
    if any(size < 1 or size % 2 != 1 for size in sizes) or min(sigmas) <= 0:
        raise ValueError(
            f"gaussian_blur: needs odd sizes and positive sigmas, got {kernel_size} and {sigma}"
        )
    x, y = (
        np.exp(-(((np.arange(n) - n // 2) / s) ** 2) / 2)
        for n, s in zip(sizes, sigmas, strict=True)
    )
    return _filtered(pad(img, [size // 2 for size in sizes], 0, "reflect"), x[None], y[:, None])


def _filtered(img: Tensor, *kernels: NDArray[Any]) -> Tensor:
    """Weighted means of each channel, by one kernel after another, without padding."""

    def convolve(batch: Tensor) -> Tensor:
        channels = batch.shape[1]
        for kernel in kernels:
            weight = batch.new_tensor(kernel / kernel.sum()).repeat(channels, 1, 1, 1)
            batch = conv2d(batch, weight, groups=channels)
        return batch

    with tinydnn.autocast("cpu", enabled=False):
        return as_float_batch(img, convolve)
