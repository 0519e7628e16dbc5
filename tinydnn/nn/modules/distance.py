"""Layers that compare two batches of vectors."""

from __future__ import annotations

from tinydnn._tensor import Tensor
from tinydnn.nn import functional as F
from tinydnn.nn.modules._stateless import Stateless

__all__ = ["CosineSimilarity", "PairwiseDistance"]


class _Comparison(Stateless):
    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:  # type: ignore[override]
        return self._apply_function(x1, x2)


class CosineSimilarity(_Comparison, function=F.cosine_similarity):
    """The cosine of the angle between vectors along `dim`."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__(dim=dim, eps=eps)


class PairwiseDistance(_Comparison, function=F.pairwise_distance):
    """The p-norm of the difference, along the last dim."""

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__(p=p, eps=eps, keepdim=keepdim)
