"""The divergence between two distributions."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.distributions.normal import Normal

__all__ = ["kl_divergence"]


def kl_divergence(p: Normal, q: Normal) -> Tensor:
    """The Kullback-Leibler divergence KL(p || q) of two normal distributions."""
    if not (isinstance(p, Normal) and isinstance(q, Normal)):
        raise NotImplementedError(
            f"kl_divergence: tinydnn lacks it for {type(p).__name__} and {type(q).__name__}"
        )
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + shift.square() - 1) / 2 - ratio.log()
