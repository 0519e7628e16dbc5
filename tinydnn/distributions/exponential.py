"""The exponential distribution."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.creation import zeros_like
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import _open_uniform, broadcast_all

__all__ = ["Exponential"]


class Exponential(Distribution):
    """The waiting time for an event that happens at `rate`."""

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor:
        return zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.mean.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        mean = self.mean
        return -_open_uniform(self._extended_shape(sample_shape)).log().to(mean.dtype) * mean

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * self._checked(value)

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * self._checked(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
