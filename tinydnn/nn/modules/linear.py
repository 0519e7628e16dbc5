"""The fully connected layers, and the one that does nothing."""

from __future__ import annotations

from typing import Any

from tinydnn._core import dtype as DType
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn.modules._weighted import Weighted
from tinydnn.nn.modules.module import Module

__all__ = ["Bilinear", "Identity", "Linear"]


class Linear(Weighted):
    """``x @ weight.T + bias``, over the last dim."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._create((out_features, in_features), out_features if bias else None, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}"
        )


class NonDynamicallyQuantizableLinear(Linear):
    """The class of MultiheadAttention's output layer in PyTorch."""


class Bilinear(Weighted):
    """``x1 @ weight[k] @ x2 + bias[k]`` for each output k, over the last dim."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features, shape = out_features, (out_features, in1_features, in2_features)
        self._create(shape, out_features if bias else None, device, dtype)

    def _fan_in(self) -> int:
        return self.weight.shape[1]

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in1_features={self.in1_features}, in2_features={self.in2_features}, "
            f"out_features={self.out_features}, bias={self.bias is not None}"
        )


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input
