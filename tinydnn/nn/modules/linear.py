"""The fully connected layer."""

from __future__ import annotations

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import empty
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn import init
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["Linear"]


class Linear(Module):
    """``x @ weight.T + bias``, over the last dim."""

    bias: Parameter | None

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
        self.weight = Parameter(empty(out_features, in_features, dtype=dtype, device=device))
        self.register_parameter(
            "bias", Parameter(empty(out_features, dtype=dtype)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly from within ``1 / sqrt(in_features)`` of zero."""
        bound = self.in_features**-0.5 if self.in_features else 0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}"
        )
