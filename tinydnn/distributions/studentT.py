"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._core import dtype as DType
from tinydnn._ops.compare import where
from tinydnn._ops.random import randn
from tinydnn._ops.samplers import log_gamma_draw
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import broadcast_all

__all__ = ["StudentT"]


class StudentT(Distribution):
    """Student's t with `df` degrees of freedom, scaled by `scale` and moved to `loc`."""

    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / where(self.df > 2, self.df - 2, 1)
        return where(self.df > 2, finite, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, half = self._extended_shape(sample_shape), self.df / 2
        widening = ((half.double().log() - log_gamma_draw(half, shape)) / 2).exp()
        return self.loc + self.scale * (randn(shape, dtype=DType.float64) * widening).to(half.dtype)

    def _log_normalizer(self) -> Tensor:
        half = self.df.double() / 2  # the two lgammas nearly cancel
        standard = half.lgamma() - (half + 0.5).lgamma() + (math.tau * half).log() / 2
        log_scale = self.scale.log()
        return standard.to(log_scale.dtype) + log_scale

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return (self.df + 1) / -2 * (z.square() / self.df).log1p() - self._log_normalizer()

    def entropy(self) -> Tensor:
        half, normalizer = self.df.double() / 2, self._log_normalizer()
        rest = (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
        return normalizer + rest.to(normalizer.dtype)
