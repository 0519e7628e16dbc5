"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tinydnn._ops.samplers import log_gamma_draw
from tinydnn._ops.special import xlogy
from tinydnn._tensor import Tensor
from tinydnn._types import finfo
from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import broadcast_all

__all__ = ["Gamma"]


class Gamma(Distribution):
    """Its density is proportional to ``x ** (concentration - 1) * exp(-rate * x)``."""

    arg_constraints: Mapping[str, Constraint] = {
        "concentration": constraints.positive,
        "rate": constraints.positive,
    }
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logs = log_gamma_draw(self.concentration, self._extended_shape(sample_shape))
        kind = self.mean.dtype
        return (logs.exp() / self.rate).to(kind).clamp(min=finfo(kind).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        a, rate, value = self.concentration, self.rate, self._checked(value)
        return a * rate.log() + xlogy(a - 1, value) - rate * value - a.lgamma()

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()
