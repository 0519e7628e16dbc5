"""The distribution of one trial."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import arange
from tinydnn._ops.random import rand
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions._families import Binary

__all__ = ["Bernoulli"]


class Bernoulli(Binary):
    """1 with probability `probs`, or with the log-odds `logits`; else 0."""

    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._take(probs, logits)
        super().__init__(self.param_shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = rand(self._extended_shape(sample_shape), dtype=DType.float64)
        return (uniform < self.probs).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        value = value if value.is_floating_point() else value.to(self.logits.dtype)
        return self._log_chance_of(value, 1 - value)

    def entropy(self) -> Tensor:
        yes, no = self._log_chances()
        return -(self.probs * yes + (1 - self.probs) * no)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(arange(2, dtype=self._param.dtype), expand)
