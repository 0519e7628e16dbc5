"""The activations, as modules."""

from __future__ import annotations

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import empty
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn.init import constant_
from tinydnn.nn.modules._stateless import Stateless
from tinydnn.nn.modules.attention import MultiheadAttention
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "SELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh",
    "LeakyReLU", "LogSigmoid", "LogSoftmax", "Mish", "MultiheadAttention", "PReLU", "RReLU", "ReLU",
    "ReLU6", "SiLU", "Sigmoid", "Softmax", "Softmax2d", "Softmin", "Softplus", "Softshrink",
    "Softsign", "Tanh", "Tanhshrink", "Threshold",
]  # fmt: skip


class _Plain(Stateless):
    def __init__(self) -> None:
        super().__init__()


class _MaybeInPlace(Stateless):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(inplace=inplace)

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.inplace)


class ReLU(_MaybeInPlace, function=F.relu):
    """``max(x, 0)``"""


class ReLU6(_MaybeInPlace, function=F.relu6):
    """``clamp(x, 0, 6)``"""


class Hardsigmoid(_MaybeInPlace, function=F.hardsigmoid):
    """``clamp(x + 3, 0, 6) / 6``"""


class Hardswish(_MaybeInPlace, function=F.hardswish):
    """``x * clamp(x + 3, 0, 6) / 6``"""


class SiLU(_MaybeInPlace, function=F.silu):
    """``x * sigmoid(x)``"""


class Mish(_MaybeInPlace, function=F.mish):
    """``x * tanh(softplus(x))``"""


class Sigmoid(_Plain, function=F.sigmoid):
    """``1 / (1 + exp(-x))``"""


class LogSigmoid(_Plain, function=F.logsigmoid):
    """``log(sigmoid(x))``"""


class Tanh(_Plain, function=F.tanh):
    """The hyperbolic tangent."""


class Hardtanh(Stateless, function=F.hardtanh):
    """``clamp(x, min_val, max_val)``"""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(min_val=min_val, max_val=max_val, inplace=inplace)


class LeakyReLU(Stateless, function=F.leaky_relu):
    """``x`` where it is positive, else ``negative_slope * x``."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(negative_slope=negative_slope, inplace=inplace)


class ELU(Stateless, function=F.elu):
    """``x`` where it is positive, else ``alpha * (exp(x) - 1)``."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class GELU(Stateless, function=F.gelu):
    """``x`` times the normal distribution's CDF, or its "tanh" approximation."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__(approximate=approximate)


class Softplus(Stateless, function=F.softplus):
    """``log(1 + exp(beta * x)) / beta``, and ``x`` where ``beta * x`` exceeds `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(beta=beta, threshold=threshold)


class Softmax(Stateless, function=F.softmax):
    """``exp(x)``, scaled so that it sums to 1 along `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)


class LogSoftmax(Stateless, function=F.log_softmax):
    """``log(softmax(x))``"""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)


class Softmin(Stateless, function=F.softmin):
    """``softmax(-x)``"""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)


class SELU(_MaybeInPlace, function=F.selu):
    """``ELU``, scaled so that it keeps a mean of 0 and a variance of 1."""


class CELU(Stateless, function=F.celu):
    """``x`` where it is positive, else ``alpha * (exp(x / alpha) - 1)``."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class GLU(Stateless, function=F.glu):
    """The first half along `dim`, times the sigmoid of the second."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim=dim)


class Threshold(Stateless, function=F.threshold):
    """``x`` where it exceeds `threshold`, else `value`."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(threshold=threshold, value=value, inplace=inplace)


class _Shrink(Stateless):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(lambd=lambd)

    def extra_repr(self) -> str:
        return str(self.lambd)


class Hardshrink(_Shrink, function=F.hardshrink):
    """0 within `lambd` of zero, else ``x``."""


class Softshrink(_Shrink, function=F.softshrink):
    """``x``, moved towards zero by up to `lambd`."""


class Tanhshrink(_Plain, function=F.tanhshrink):
    """``x - tanh(x)``"""


class Softsign(_Plain, function=F.softsign):
    """``x / (1 + abs(x))``"""


class RReLU(Stateless, function=F.rrelu):
    """``LeakyReLU`` with random slopes in training, and their mean otherwise."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__(lower=lower, upper=upper, inplace=inplace)

    def forward(self, input: Tensor) -> Tensor:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class Softmax2d(Module):
    """``Softmax`` over the channels of each pixel."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4):
            raise ValueError(f"Softmax2d: expected 4 dims or 3, got shape {tuple(input.shape)}")
        return F.softmax(input, -3)


class PReLU(Module):
    """``LeakyReLU`` with a learned slope: one for all, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(empty(num_parameters, dtype=dtype, device=device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
