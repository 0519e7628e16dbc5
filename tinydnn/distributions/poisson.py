"""The Poisson distribution."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.samplers import poisson_draw
from tinydnn._ops.special import xlogy
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import broadcast_all

__all__ = ["Poisson"]


class Poisson(Distribution):
    """The number of events in a unit of time, if they happen independently at `rate`."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return poisson_draw(self.rate, self._extended_shape(sample_shape)).to(self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        value = value if value.is_floating_point() else value.to(self.rate.dtype)
        return xlogy(value, self.rate) - self.rate - (value + 1).lgamma()
