"""Linear algebra: solvers, decompositions and norms, for matrices and batches of them."""

from __future__ import annotations

from tinydnn._compat.missing import explain_missing_names
from tinydnn._core import dtype as DType
from tinydnn._ops import products, statistics, views
from tinydnn._ops.arguments import Dims, dim_list, numpy_keywords, unwrap
from tinydnn._ops.linalg import matmul as _matmul
from tinydnn._ops.matrices.decompositions import eigh, eigvalsh, qr, svd, svdvals
from tinydnn._ops.matrices.lapack import LinAlgError
from tinydnn._ops.matrices.least_squares import lstsq, matrix_rank, pinv
from tinydnn._ops.matrices.norms import cond, matrix_norm, norm_of_matrices
from tinydnn._ops.matrices.operands import with_out
from tinydnn._ops.matrices.powers import matrix_exp, matrix_power, multi_dot
from tinydnn._ops.matrices.square import det, inv, inv_ex, slogdet, solve, solve_ex
from tinydnn._ops.matrices.triangular import cholesky, cholesky_ex, solve_triangular
from tinydnn._tensor import Tensor

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eigh",
    "eigvalsh", "inv", "inv_ex", "lstsq", "matmul", "matrix_exp", "matrix_norm", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "solve_ex",
    "solve_triangular", "svd", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip

matmul = with_out(_matmul)


@numpy_keywords
@with_out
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
@with_out
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """``vector_norm`` over one dim, or ``matrix_norm`` over two. By default, the 2-norm of all."""
    dims = dim_list("linalg.norm", dim) or range(unwrap("linalg.norm", input).ndim)
    if ord is not None and ord != "fro" and (len(dims) > 1 or ord == "nuc"):
        return norm_of_matrices("linalg.norm", input, ord, tuple(dims), keepdim, dtype)
    return statistics.norm(input, ord, dim, keepdim, dtype)


@with_out
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products along `dim`. The other dims broadcast."""
    return (x * y).sum(dim)


@with_out
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products along `dim`."""
    return products.cross(input, other, dim)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """The view of each matrix's diagonal."""
    return views.diagonal(A, offset, dim1, dim2)


explain_missing_names()  # `import tinydnn` did so only for the modules that it loaded
