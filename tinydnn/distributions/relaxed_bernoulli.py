"""Continuous stand-ins for a Bernoulli variable."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.activation import logsigmoid
from tinydnn._ops.from_data import as_tensor
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions._families import Binary, Relaxed
from tinydnn.distributions.transforms import SigmoidTransform
from tinydnn.distributions.utils import _open_uniform

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(Binary):
    """The logit of a RelaxedBernoulli, whose density stays accurate at low temperatures."""

    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._take(probs, logits)
        self.temperature = (
            temperature
            if isinstance(temperature, Tensor)
            else as_tensor(temperature, self._param.dtype)
        )
        super().__init__(self.param_shape, (), validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _open_uniform(self._extended_shape(sample_shape)).logit()
        return (self.logits + noise.to(self.logits.dtype)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._checked(value) * self.temperature - self.logits
        return self.temperature.log() + logsigmoid(noise) + logsigmoid(-noise)


class RelaxedBernoulli(Relaxed):
    """Numbers between 0 and 1, which approach a Bernoulli's as `temperature` falls."""

    arg_constraints = Binary.arg_constraints
    support = constraints.unit_interval
    base_dist: LogitRelaxedBernoulli

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)
