"""Layers that resize."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.windows import Sizes
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]

_Factors = float | Sequence[float] | None


class Upsample(Stateless, function=F.interpolate):
    """Resize sequences, images or volumes; see ``functional.interpolate``."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: _Factors = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__(
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            recompute_scale_factor=recompute_scale_factor,
        )


class UpsamplingNearest2d(Upsample):
    """``Upsample`` in its default mode."""

    def __init__(self, size: Sizes | None = None, scale_factor: _Factors = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """Bilinear ``Upsample`` with `align_corners`."""

    def __init__(self, size: Sizes | None = None, scale_factor: _Factors = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)
