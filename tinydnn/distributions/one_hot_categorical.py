"""The distribution of a choice, as a one-hot vector."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._ops.creation import arange, eye
from tinydnn._tensor import Tensor
from tinydnn.distributions import constraints
from tinydnn.distributions._families import OfCategorical

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(OfCategorical):
    """A Categorical whose samples are one-hot vectors."""

    support = constraints.one_hot
    has_enumerate_support = True

    def _one_hot(self, index: Tensor) -> Tensor:
        return (index.unsqueeze(-1) == arange(self.event_shape[0])).to(self.probs.dtype)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode).long()

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._checked(value).max(-1).indices)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(eye(self.event_shape[0], dtype=self.probs.dtype), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A OneHotCategorical whose ``rsample`` passes its gradient on to `probs` unchanged."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
