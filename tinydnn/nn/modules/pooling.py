"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.windows import Sizes
from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "MaxPool1d",
    "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d",
]  # fmt: skip


class _MaxPoolNd(Stateless):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            dilation=dilation,
            return_indices=return_indices,
            ceil_mode=ceil_mode,
        )


class _AvgPoolNd(Stateless):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            **({} if divisor_override is None else {"divisor_override": divisor_override}),
        )


class _AdaptiveAvgPoolNd(Stateless):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__(output_size=output_size)


class _AdaptiveMaxPoolNd(Stateless):
    def __init__(
        self, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> None:
        super().__init__(output_size=output_size, return_indices=return_indices)


class _MaxUnpoolNd(Stateless):
    _settings = ("kernel_size", "stride", "padding")  # for older pickles

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__(kernel_size=kernel_size, stride=stride or kernel_size, padding=padding)

    def forward(  # type: ignore[override]
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        settings = (self.kernel_size, self.stride, self.padding, output_size)
        return type(self)._function(input, indices, *settings)


class MaxPool1d(_MaxPoolNd, function=F.max_pool1d):
    """The largest value of each window of (batch, channels, length)."""


class MaxPool2d(_MaxPoolNd, function=F.max_pool2d):
    """The largest value of each window of (batch, channels, height, width)."""


class AvgPool1d(_AvgPoolNd, function=F.avg_pool1d):
    """The mean of each window of (batch, channels, length)."""


class AvgPool2d(_AvgPoolNd, function=F.avg_pool2d):
    """The mean of each window of (batch, channels, height, width)."""


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd, function=F.adaptive_avg_pool1d):
    """Average pooling to a given length."""


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd, function=F.adaptive_avg_pool2d):
    """Average pooling to a given height and width."""


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd, function=F.adaptive_max_pool1d):
    """Max pooling to a given length."""


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd, function=F.adaptive_max_pool2d):
    """Max pooling to a given height and width."""


class MaxPool3d(_MaxPoolNd, function=F.max_pool3d):
    """The largest value of each window of (batch, channels, depth, height, width)."""


class AvgPool3d(_AvgPoolNd, function=F.avg_pool3d):
    """The mean of each window of (batch, channels, depth, height, width)."""


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd, function=F.adaptive_avg_pool3d):
    """Average pooling to a given depth, height and width."""


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd, function=F.adaptive_max_pool3d):
    """Max pooling to a given depth, height and width."""


class MaxUnpool1d(_MaxUnpoolNd, function=F.max_unpool1d):
    """Puts each value back where a ``MaxPool1d`` with `return_indices` found it, among zeros."""


class MaxUnpool2d(_MaxUnpoolNd, function=F.max_unpool2d):
    """Puts each value back where a ``MaxPool2d`` with `return_indices` found it, among zeros."""


class MaxUnpool3d(_MaxUnpoolNd, function=F.max_unpool3d):
    """Puts each value back where a ``MaxPool3d`` with `return_indices` found it, among zeros."""
