"""Transforms of color, tone and sharpness."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import tinydnn
from tinydnn.vision.transforms import functional as F
from tinydnn.vision.transforms._base import Params, Sometimes, Transform, interval, uniform
from tinydnn.vision.transforms.functional._arguments import Size, pair

_Amount = float | Sequence[float] | None
_Range = Sequence[float] | None


class ColorJitter(Transform):
    """Adjusts four qualities by random factors, in a random order.

    Each setting is a (min, max) of factors, or their largest distance from no change.
    """

    def __init__(
        self,
        brightness: _Amount = 0,
        contrast: _Amount = 0,
        saturation: _Amount = 0,
        hue: _Amount = 0,
    ) -> None:
        super().__init__()
        self.brightness = self._range("brightness", brightness)
        self.contrast = self._range("contrast", contrast)
        self.saturation = self._range("saturation", saturation)
        self.hue = self._range("hue", hue)

    def _range(self, name: str, amount: _Amount) -> _Range:
        neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
        low, high = interval(self, name, 0 if amount is None else amount, neutral)
        if isinstance(amount, numbers.Real):
            low = max(low, least)
        if low < least or high > most:
            raise ValueError(f"ColorJitter: {name} must stay from {least} to {most}, got {amount}")
        return None if low == high == neutral else (low, high)

    @staticmethod
    def get_params(
        brightness: _Range, contrast: _Range, saturation: _Range, hue: _Range
    ) -> tuple[Any, ...]:
        """A random order, and then a random factor for each range that is not None."""
        ranges = brightness, contrast, saturation, hue
        return tinydnn.randperm(4), *(None if ends is None else uniform(*ends) for ends in ranges)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        return {"order": order.tolist(), "factors": factors}

    def transform(self, inpt: Any, params: Params) -> Any:
        adjust = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue
        for which in params["order"]:
            if (factor := params["factors"][which]) is not None:
                inpt = adjust[which](inpt, factor)
        return inpt


class GaussianBlur(Transform):
    """Blurs with a standard deviation of `sigma`, or a random one within (min, max)."""

    def __init__(self, kernel_size: Size, sigma: float | Sequence[float] = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = pair("GaussianBlur", "kernel_size", kernel_size)
        self.sigma = interval(self, "sigma", pair("GaussianBlur", "sigma", sigma))
        if any(size < 1 or size % 2 != 1 for size in self.kernel_size) or self.sigma[0] <= 0:
            raise ValueError(
                f"GaussianBlur: needs odd sizes and positive sigmas, got {kernel_size} and {sigma}"
            )

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """A random standard deviation."""
        return uniform(sigma_min, sigma_max)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"sigma": self.get_params(*self.sigma)}

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.gaussian_blur(inpt, self.kernel_size, params["sigma"])


class Grayscale(Transform):
    """Converts to grayscale, with one channel or three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.rgb_to_grayscale(inpt, self.num_output_channels)


class RandomGrayscale(Sometimes):
    """With probability `p`, converts to grayscale, keeping the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.rgb_to_grayscale(inpt, F.get_image_num_channels(inpt))


class RandomInvert(Sometimes):
    """With probability `p`, inverts the colors."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.invert(inpt)


class RandomAutocontrast(Sometimes):
    """With probability `p`, stretches each channel from black to white."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.autocontrast(inpt)


class RandomEqualize(Sometimes):
    """With probability `p`, flattens each channel's histogram."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.equalize(inpt)


class RandomPosterize(Sometimes):
    """With probability `p`, keeps the highest `bits` bits of each value."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.posterize(inpt, self.bits)


class RandomSolarize(Sometimes):
    """With probability `p`, inverts the values from `threshold` up."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.solarize(inpt, self.threshold)


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, blurs (a factor below 1) or sharpens."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.adjust_sharpness(inpt, self.sharpness_factor)
