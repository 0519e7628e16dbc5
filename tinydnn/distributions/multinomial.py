"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import ones_like, zeros
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions._families import OfCategorical
from tinydnn.distributions.binomial import Binomial
from tinydnn.distributions.constraints import Constraint
from tinydnn.distributions.utils import _times_log

__all__ = ["Multinomial"]


class Multinomial(OfCategorical):
    """How often each class comes up in `total_count` choices."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(
                f"Multinomial: total_count must be one int, got {type(total_count).__name__}"
            )
        if total_count < 0:
            raise ValueError(f"Multinomial: total_count must not be negative, got {total_count}")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        counts = zeros(self._extended_shape(sample_shape), dtype=DType.int64)
        if self.total_count:
            choices = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
            counts = counts.scatter_add(-1, choices, ones_like(choices))
        return counts.to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value).to(self.logits.dtype)
        ways = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return ways + _times_log(value, self.logits).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        repeats = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        choices = self.total_count * self._categorical.entropy()
        return choices - math.lgamma(self.total_count + 1) + repeats
