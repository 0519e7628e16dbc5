"""The bases of layers that are a weight and a bias."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import empty, ones, zeros
from tinydnn._types import Device
from tinydnn.nn import init
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter


class Weighted(Module):
    weight: Parameter
    bias: Parameter | None

    def _create(
        self, shape: Sequence[int], biases: int | None, device: Device, dtype: DType | None
    ) -> None:
        self.weight = Parameter(empty(shape, dtype=dtype, device=device))
        bias = None if biases is None else Parameter(empty(biases, dtype=dtype))
        self.register_parameter("bias", bias)
        self.reset_parameters()

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly from within ``1 / sqrt(fan_in)`` of zero."""
        fan_in = self._fan_in()
        bound = fan_in**-0.5 if fan_in else 0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Affine(Module):
    def _create(
        self, shape: Sequence[int], weight: bool, bias: bool, device: Device, dtype: DType | None
    ) -> None:
        for name, wanted, make in (("weight", weight, ones), ("bias", weight and bias, zeros)):
            value = Parameter(make(shape, dtype=dtype, device=device)) if wanted else None
            self.register_parameter(name, value)

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)
