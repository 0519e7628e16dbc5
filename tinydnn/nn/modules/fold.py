"""Layers that turn an image's sliding windows into columns, and back."""

from __future__ import annotations

from tinydnn._ops.windows import Sizes
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = ["Fold", "Unfold"]


class Unfold(Stateless, function=F.unfold):
    """The sliding windows of images as columns: (batch, channels * kernel elements, windows)."""

    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__(kernel_size=kernel_size, dilation=dilation, padding=padding, stride=stride)


class Fold(Stateless, function=F.fold):
    """Put the columns of ``Unfold`` back into images, adding where they overlap."""

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        sizes = {"output_size": output_size, "kernel_size": kernel_size}
        super().__init__(**sizes, dilation=dilation, padding=padding, stride=stride)
