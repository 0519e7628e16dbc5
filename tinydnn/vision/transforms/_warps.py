"""Random rotations, affine maps and changes of perspective."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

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
    as_mode,
)

_Numbers = Sequence[float]


def _angles(owner: object, name: str, value: Any, *lengths: int) -> list[float]:
    """Ends of ranges, in either order. One number stands for both of its signs."""
    if isinstance(value, numbers.Real):
        return list(interval(owner, name, value, 0))
    if len(value) not in lengths:
        raise ValueError(f"{type(owner).__name__}: {name} must give a (min, max), got {value!r}")
    return [float(each) for each in value]


class RandomRotation(Transform):
    """Turns counter-clockwise by a random angle: within (min, max), or within ±`degrees`."""

    def __init__(
        self,
        degrees: float | _Numbers,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: _Numbers | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = (
            _angles(self, "degrees", degrees, 2),
            as_mode(interpolation),
        )
        self.expand, self.center, self.fill = expand, center, 0 if fill is None else fill

    @staticmethod
    def get_params(degrees: _Numbers) -> float:
        """A random angle."""
        return uniform(*degrees)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"angle": self.get_params(self.degrees)}

    def transform(self, inpt: Any, params: Params) -> Any:
        angle = params["angle"]
        return F.rotate(inpt, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """A random affine map. `translate` is the largest move, as shares of the width and height."""

    def __init__(
        self,
        degrees: float | _Numbers,
        translate: _Numbers | None = None,
        scale: _Numbers | None = None,
        shear: float | _Numbers | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: _Numbers | None = None,
    ) -> None:
        super().__init__()
        if translate is not None and (
            len(translate) != 2 or not all(0 <= x <= 1 for x in translate)
        ):
            raise ValueError(f"RandomAffine: translate is two shares from 0 to 1, got {translate}")
        if scale is not None and (len(scale) != 2 or min(scale) <= 0):
            raise ValueError(f"RandomAffine: scale is a positive (min, max), got {scale}")
        self.degrees, self.translate, self.scale = (
            _angles(self, "degrees", degrees, 2),
            translate,
            scale,
        )
        self.shear = None if shear is None else _angles(self, "shear", shear, 2, 4)
        self.interpolation, self.center = as_mode(interpolation), center
        self.fill = 0 if fill is None else fill

    @staticmethod
    def get_params(
        degrees: _Numbers,
        translate: _Numbers | None,
        scale_ranges: _Numbers | None,
        shears: _Numbers | None,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, ...], float, tuple[float, float]]:
        """A random angle, move, scale and shear, for an image of (width, height)."""
        limits = [share * size for share, size in zip(translate or (0, 0), img_size, strict=True)]
        ends = [*(shears or ()), 0, 0, 0, 0]
        return (
            uniform(*degrees),
            tuple(round(uniform(-limit, limit)) for limit in limits),
            uniform(*scale_ranges or (1, 1)),
            (uniform(*ends[:2]), uniform(*ends[2:4])),
        )

    def make_params(self, flat_inputs: list[Any]) -> Params:
        size = common_size(self, flat_inputs)[::-1]
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return dict(zip(("angle", "translate", "scale", "shear"), drawn, strict=True))

    def transform(self, inpt: Any, params: Params) -> Any:
        how = self.interpolation
        return F.affine(inpt, **params, interpolation=how, fill=self.fill, center=self.center)


class RandomPerspective(Sometimes):
    """With probability `p`, moves each corner inward by up to `distortion_scale` of half a side."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = 0,
    ) -> None:
        super().__init__(p)
        if not 0 <= distortion_scale <= 1:
            raise ValueError(
                f"RandomPerspective: distortion_scale must be from 0 to 1, got {distortion_scale}"
            )
        self.distortion_scale, self.interpolation = distortion_scale, as_mode(interpolation)
        self.fill = 0 if fill is None else fill

    @staticmethod
    def get_params(
        width: int, height: int, distortion_scale: float
    ) -> tuple[list[list[int]], list[list[int]]]:
        """The corners, clockwise from the top left, and random places for them."""

        def inward(end: int, size: int) -> int:
            return abs(end - below(int(distortion_scale * (size // 2)) + 1))

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[inward(x, width), inward(y, height)] for x, y in corners]

    def make_params(self, flat_inputs: list[Any]) -> Params:
        height, width = common_size(self, flat_inputs)
        return {"points": self.get_params(width, height, self.distortion_scale)}

    def transform(self, inpt: Any, params: Params) -> Any:
        start, end = params["points"]
        return F.perspective(inpt, start, end, self.interpolation, self.fill)
