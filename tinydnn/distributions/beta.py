"""The beta distribution."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.join import stack
from tinydnn._ops.samplers import log_gamma_draw
from tinydnn._ops.special import xlogy
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.dirichlet import Dirichlet
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import _inside_unit_interval, broadcast_all

__all__ = ["Beta"]


class Beta(Distribution):
    """Its density follows ``x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)``."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(stack([self.concentration1, self.concentration0], -1), False)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        total = self.concentration1 + self.concentration0
        return self.mean * (self.concentration0 / total) / (total + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        odds = log_gamma_draw(self.concentration1, shape) - log_gamma_draw(
            self.concentration0, shape
        )
        return _inside_unit_interval(odds.sigmoid().to(self.mean.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, value = self.concentration1, self.concentration0, self._checked(value)
        log_beta = a.lgamma() + b.lgamma() - (a + b).lgamma()
        return xlogy(a - 1, value) + xlogy(b - 1, 1 - value) - log_beta

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
