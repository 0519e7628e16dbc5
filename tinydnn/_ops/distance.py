"""Directions and distances of vectors."""

from __future__ import annotations

from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._ops.arguments import Dims
from tinydnn._ops.statistics import norm, precise
from tinydnn._ops.views import broadcast_tensors


@replayed
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` if that is larger."""
    x = precise("normalize", input)
    return (x / norm(x, p, dim, True).clamp(min=eps)).to(input.dtype)


@replayed
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`."""
    x1, x2 = broadcast_tensors(x1, x2)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)


@replayed
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of ``x1 - x2 + eps`` along the last dim."""
    return norm(x1 - x2 + eps, p, -1, keepdim)
