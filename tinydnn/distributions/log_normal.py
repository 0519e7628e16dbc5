"""The log-normal distribution."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.normal import Normal
from tinydnn.distributions.transformed_distribution import TransformedDistribution
from tinydnn.distributions.transforms import ExpTransform

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of ``Normal(loc, scale)``."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    base_dist: Normal

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, False), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        """The mean of the logarithm."""
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        """The standard deviation of the logarithm."""
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
