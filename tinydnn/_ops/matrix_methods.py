"""The functions of ``linalg`` that PyTorch also has as methods, or at the top of the package.

Each imports its op when it is called, to keep ``import tinydnn`` short.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tinydnn._ops.matrices.decompositions import QR, UntransposedSVD
    from tinydnn._ops.matrices.square import SignLogarithm
    from tinydnn._ops.matrices.triangular import TriangularSolution
    from tinydnn._tensor import Tensor


def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """``linalg.cholesky``"""
    from tinydnn._ops.matrices import triangular

    return triangular.cholesky(input, upper=upper)


def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The X with ``A @ X == input``, where `input2` is the Cholesky factor of A."""
    from tinydnn._ops.matrices import triangular

    return triangular.cholesky_solve(input, input2, upper)


def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    from tinydnn._ops.matrices import triangular

    return triangular.cholesky_inverse(input, upper)


def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> TriangularSolution:
    """``linalg.solve_triangular`` with the right-hand side first. It returns a copy of `A` too."""
    from tinydnn._ops.matrices import triangular

    return triangular.triangular_solve(input, A, upper, transpose, unitriangular)


def inverse(input: Tensor) -> Tensor:
    """``linalg.inv``"""
    from tinydnn._ops.matrices import square

    return square.inv(input)


def det(input: Tensor) -> Tensor:
    """``linalg.det``"""
    from tinydnn._ops.matrices import square

    return square.det(input)


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is negative."""
    from tinydnn._ops.matrices import square

    return square.logdet(input)


def slogdet(input: Tensor) -> SignLogarithm:
    """``linalg.slogdet``"""
    from tinydnn._ops.matrices import square

    return square.slogdet(input)


def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> UntransposedSVD:
    """``linalg.svd`` with V for Vh, reduced if `some`. Without `compute_uv`, U and V are zeros."""
    from tinydnn._ops.matrices import decompositions

    return decompositions.untransposed_svd(input, some, compute_uv)


def qr(input: Tensor, some: bool = True) -> QR:
    """``linalg.qr``, reduced if `some` and otherwise complete."""
    from tinydnn._ops.matrices import decompositions

    return decompositions.qr(input, "reduced" if some else "complete")


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """``linalg.pinv``, with a smaller cutoff by default."""
    from tinydnn._ops.matrices import least_squares

    return least_squares.pinv(input, rcond)


def matrix_exp(input: Tensor) -> Tensor:
    """``linalg.matrix_exp``"""
    from tinydnn._ops.matrices import powers

    return powers.matrix_exp(input)


def matrix_power(input: Tensor, n: int) -> Tensor:
    """``linalg.matrix_power``"""
    from tinydnn._ops.matrices import powers

    return powers.matrix_power(input, n)
