"""The uniform distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tinydnn._ops.compare import where
from tinydnn._ops.random import rand
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import broadcast_all

__all__ = ["Uniform"]


class Uniform(Distribution):
    """Equally likely anywhere from `low` up to `high`."""

    has_rsample = True

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)

    @property
    def arg_constraints(self) -> Mapping[str, Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @property
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.low * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        drawn = self.icdf(rand(self._extended_shape(sample_shape), dtype=self.low.dtype))
        # Rounding can reach `high`, where the density is 0.
        return where(drawn == self.high, self.low, drawn)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        return where((value >= self.low) & (value < self.high), -self.entropy(), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
