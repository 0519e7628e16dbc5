"""Layers that change a tensor's shape: flattening, padding and upsampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tinydnn._ops import views
from tinydnn._ops.windows import Sizes, per_dim
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = ["Flatten", "ReflectionPad2d", "Unflatten", "Upsample", "ZeroPad2d"]


def _alias(setting: str) -> Any:
    """PyTorch's name for a setting that the function takes under another."""
    return property(
        lambda module: getattr(module, setting),
        lambda module, value: setattr(module, setting, value),
        doc="The setting of this name.",
    )


class Flatten(Stateless, function=views.flatten):
    """Merge dims into one: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__(start_dim=start_dim, end_dim=end_dim)


class Unflatten(Stateless, function=views.unflatten):
    """Split one dim into several."""

    unflattened_size = _alias("sizes")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__(dim=dim, sizes=unflattened_size)


class Upsample(Stateless, function=F.interpolate):
    """Resize images or sequences; see ``functional.interpolate``."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        super().__init__(
            size=size, scale_factor=scale_factor, mode=mode, align_corners=align_corners
        )


class ZeroPad2d(Stateless, function=F.pad):
    """Pad images with zeros: by one size, or by (left, right, top, bottom)."""

    padding = _alias("pad")

    def __init__(self, padding: Sizes) -> None:
        super().__init__(pad=(padding,) * 4 if isinstance(padding, int) else padding)


class ReflectionPad2d(Stateless, function=F.pad):
    """Pad images with their mirror image: by one size, or by (left, right, top, bottom)."""

    padding = _alias("pad")

    def __init__(self, padding: Sizes) -> None:
        super().__init__(pad=per_dim("ReflectionPad2d", "padding", padding, 4, 0), mode="reflect")
