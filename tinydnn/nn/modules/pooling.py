"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.windows import Sizes
from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless
from tinydnn.nn.modules.module import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxUnpool2d",
]


class _MaxPool(Stateless):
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


class _AvgPool(Stateless):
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


class _AdaptivePool(Stateless):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__(output_size=output_size)


class MaxPool1d(_MaxPool, function=F.max_pool1d):
    """The largest value of each window of (batch, channels, length)."""


class MaxPool2d(_MaxPool, function=F.max_pool2d):
    """The largest value of each window of (batch, channels, height, width)."""


class AvgPool1d(_AvgPool, function=F.avg_pool1d):
    """The mean of each window of (batch, channels, length)."""


class AvgPool2d(_AvgPool, function=F.avg_pool2d):
    """The mean of each window of (batch, channels, height, width)."""


class AdaptiveAvgPool1d(_AdaptivePool, function=F.adaptive_avg_pool1d):
    """Average pooling to a given length."""


class AdaptiveAvgPool2d(_AdaptivePool, function=F.adaptive_avg_pool2d):
    """Average pooling to a given height and width."""


class AdaptiveMaxPool1d(_AdaptivePool, function=F.adaptive_max_pool1d):
    """Max pooling to a given length."""


class AdaptiveMaxPool2d(_AdaptivePool, function=F.adaptive_max_pool2d):
    """Max pooling to a given height and width."""


class MaxUnpool2d(Module):
    """Puts each value back where a ``MaxPool2d`` with `return_indices` found it, among zeros."""

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        return F.max_unpool2d(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
