"""Layers that shuffle pixels and channels."""

from __future__ import annotations

from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = ["ChannelShuffle", "PixelShuffle", "PixelUnshuffle"]


class PixelShuffle(Stateless, function=F.pixel_shuffle):
    """Spread (..., channels * r * r, height, width) into (..., channels, height * r, width * r)."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__(upscale_factor=upscale_factor)


class PixelUnshuffle(Stateless, function=F.pixel_unshuffle):
    """The inverse of ``PixelShuffle``."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__(downscale_factor=downscale_factor)


class ChannelShuffle(Stateless, function=F.channel_shuffle):
    """Interleave the channels of `groups` groups."""

    def __init__(self, groups: int) -> None:
        super().__init__(groups=groups)
