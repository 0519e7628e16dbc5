"""The half-normal distribution."""

from __future__ import annotations

import math

from tinydnn._ops.compare import where
from tinydnn._ops.creation import zeros_like
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.normal import Normal
from tinydnn.distributions.transformed_distribution import TransformedDistribution
from tinydnn.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(TransformedDistribution):
    """The absolute value of ``Normal(0, scale)``."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    base_dist: Normal

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, False), AbsTransform(), validate_args)

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the whole normal distribution."""
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def mode(self) -> Tensor:
        return zeros_like(self.scale)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        return where(value < 0, -math.inf, self.base_dist.log_prob(value) + math.log(2))

    def cdf(self, value: Tensor) -> Tensor:
        return (self._checked(value) / (self.scale * math.sqrt(2))).erf()

    def icdf(self, value: Tensor) -> Tensor:
        return value.erfinv() * self.scale * math.sqrt(2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
