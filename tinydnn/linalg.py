"""Norms, and products of vectors."""

from __future__ import annotations

from tinydnn._core import dtype as DType
from tinydnn._ops import products, statistics
from tinydnn._ops.arguments import Dims, dim_list, numpy_keywords, unwrap
from tinydnn._tensor import Tensor

__all__ = ["cross", "norm", "vecdot", "vector_norm"]


@numpy_keywords
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The `ord`-norm over `dim`, or over everything."""
    return statistics.norm(x, ord, dim, keepdim, dtype)


@numpy_keywords
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The `ord`-norm of vectors, or the Frobenius norm of matrices."""
    rank = len(dim_list("linalg.norm", dim)) or unwrap("linalg.norm", input).ndim
    if ord not in (None, "fro") and rank > 1:
        raise NotImplementedError(
            f"linalg.norm: tinydnn lacks the matrix norm of order {ord!r}; for the norm of the "
            "elements, use vector_norm"
        )
    return statistics.norm(input, ord, dim, keepdim, dtype)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products along `dim`. The other dims broadcast."""
    return (x * y).sum(dim)


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products along `dim`."""
    return products.cross(input, other, dim)
