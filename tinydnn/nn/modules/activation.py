"""The activations, as modules."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = [
    "ELU",
    "GELU",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
]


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
