"""Continuous stand-ins for a one-hot choice: the Gumbel-softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._ops.from_data import as_tensor
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions._families import OfCategorical, Relaxed
from tinydnn.distributions.transforms import ExpTransform
from tinydnn.distributions.utils import _open_uniform

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(OfCategorical):
    """The logarithm of a RelaxedOneHotCategorical, which does not underflow."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = (
            temperature
            if isinstance(temperature, Tensor)
            else as_tensor(temperature, self.probs.dtype)
        )

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = (-_open_uniform(self._extended_shape(sample_shape)).log()).log()
        return ((self.logits - noise.to(self.logits.dtype)) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        classes = self.event_shape[0]
        scores = (self.logits - self._checked(value) * self.temperature).log_softmax(-1)
        # A temperature lines up with the logits, so its share is added before the sum.
        return (scores + self.temperature.log() * (1 - 1 / classes)).sum(-1) + math.lgamma(classes)


class RelaxedOneHotCategorical(Relaxed):
    """Vectors of probabilities, which approach one-hot ones as `temperature` falls."""

    arg_constraints = OfCategorical.arg_constraints
    support = constraints.simplex
    base_dist: ExpRelaxedCategorical

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)
