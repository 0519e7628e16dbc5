"""Augmentations that choose among fourteen operations at random."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tinydnn import Tensor
from tinydnn.vision.transforms import functional as F
from tinydnn.vision.transforms._base import Params, Transform, below, common_size
from tinydnn.vision.transforms.functional._arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    as_mode,
    white,
)


class _Limits(NamedTuple):
    """What the operations do at the highest magnitude."""

    shear: float
    across: float
    down: float
    degrees: float
    factor: float
    bits_lost: int


class _Policy(Transform):
    def __init__(self, bins: int, interpolation: Interpolation, fill: Fill) -> None:
        super().__init__()
        if bins < 2:
            raise ValueError(f"{type(self).__name__}: num_magnitude_bins must be 2 or more")
        self.num_magnitude_bins, self.interpolation, self.fill = bins, as_mode(interpolation), fill

    def _draw(self, magnitude: int, limits: _Limits) -> Callable[[Any], Any]:
        """A random operation, in a random direction."""
        level = magnitude / (self.num_magnitude_bins - 1)
        signed = level if below(2) else -level
        slant, factor = math.degrees(math.atan(signed * limits.shear)), 1 + signed * limits.factor
        how: Params = {"interpolation": self.interpolation, "fill": self.fill}
        operations: list[Callable[[Any], Any]] = [
            lambda x: x,
            lambda x: F.affine(x, 0, (0, 0), 1, (slant, 0), center=(0, 0), **how),
            lambda x: F.affine(x, 0, (0, 0), 1, (0, slant), center=(0, 0), **how),
            lambda x: F.affine(x, 0, (int(signed * limits.across), 0), 1, 0, **how),
            lambda x: F.affine(x, 0, (0, int(signed * limits.down)), 1, 0, **how),
            lambda x: F.rotate(x, signed * limits.degrees, **how),
            lambda x: F.adjust_brightness(x, factor),
            lambda x: F.adjust_saturation(x, factor),
            lambda x: F.adjust_contrast(x, factor),
            lambda x: F.adjust_sharpness(x, factor),
            lambda x: F.posterize(x, 8 - round(level * limits.bits_lost)),
            lambda x: F.solarize(x, (top := _white(x)) - top * level),
            F.autocontrast,
            F.equalize,
        ]
        return operations[below(len(operations))]

    def transform(self, inpt: Any, params: Params) -> Any:
        for operation in params["operations"]:
            inpt = operation(inpt)
        return inpt


def _white(img: Any) -> int:
    return white(img.dtype) if isinstance(img, Tensor) else 255


class RandAugment(_Policy):
    """Applies `num_ops` random operations, all at one magnitude (Cubuk and others, 2019)."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        if not 0 <= magnitude < num_magnitude_bins or num_ops < 0:
            raise ValueError(
                f"RandAugment: cannot apply {num_ops} operations at magnitude {magnitude} of "
                f"{num_magnitude_bins} bins"
            )
        self.num_ops, self.magnitude = num_ops, magnitude

    def make_params(self, flat_inputs: list[Any]) -> Params:
        height, width = common_size(self, flat_inputs)
        limits = _Limits(0.3, width * 150 / 331, height * 150 / 331, 30, 0.9, 4)
        return {"operations": [self._draw(self.magnitude, limits) for _ in range(self.num_ops)]}


class TrivialAugmentWide(_Policy):
    """Applies one random operation at a random magnitude (Müller and Hutter, 2021)."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        limits = _Limits(0.99, 32, 32, 135, 0.99, 6)
        return {"operations": [self._draw(below(self.num_magnitude_bins), limits)]}
