"""The distribution of a choice among indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._ops.arguments import check_range
from tinydnn._ops.views import broadcast_tensors
from tinydnn._tensor import Tensor
from tinydnn._types import Size, finfo

__all__ = ["Categorical"]


class Categorical:
    """A choice of index along the last dim, by weights or by their logarithms."""

    def __init__(self, probs: Tensor | None = None, logits: Tensor | None = None) -> None:
        if probs is not None and logits is None:
            self.probs = probs / probs.sum(-1, keepdim=True)
            eps = finfo(self.probs.dtype).eps  # keeps the logarithm and its gradient finite
            self.logits = self.probs.clamp(eps, 1 - eps).log()
        elif logits is not None and probs is None:
            self.probs, self.logits = logits.softmax(-1), logits.log_softmax(-1)
        else:
            raise ValueError("Categorical: give either probs or logits")
        check_range(self.probs, 0, math.inf, "Categorical: got a probability of {}", ValueError)

    @property
    def batch_shape(self) -> Size:
        """The shape of one sample."""
        return self.probs.shape[:-1]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Indices, drawn with replacement."""
        rows = self.probs.reshape(-1, self.probs.size(-1))
        drawn = rows.multinomial(math.prod(sample_shape), replacement=True)
        return drawn.T.reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of each index's probability."""
        logits, index = broadcast_tensors(self.logits, value.long().unsqueeze(-1))
        return logits.gather(-1, index[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)
