"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.compare import where
from tinydnn._ops.creation import arange
from tinydnn._ops.samplers import log_gamma_draw
from tinydnn._ops.special import xlogy
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions.distribution import Distribution
from tinydnn.distributions.utils import _inside_unit_interval

__all__ = ["Dirichlet"]


class Dirichlet(Distribution):
    """Vectors of probabilities, with a concentration for each along the last dim."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("Dirichlet: concentration is a scalar; give one for each class")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        a = self.concentration
        excess = (a - 1).clamp(min=0)
        corner = arange(a.size(-1)) == a.argmax(-1, keepdim=True)
        excess = where((a < 1).all(-1, keepdim=True), corner.to(a.dtype), excess)
        return excess / excess.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logs = log_gamma_draw(self.concentration, self._extended_shape(sample_shape))
        return _inside_unit_interval(logs.softmax(-1).to(self.mean.dtype))

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def log_prob(self, value: Tensor) -> Tensor:
        return xlogy(self.concentration - 1, self._checked(value)).sum(-1) - self._log_normalizer()

    def entropy(self) -> Tensor:
        return self._log_normalizer() - ((self.concentration - 1) * self._mean_log()).sum(-1)
