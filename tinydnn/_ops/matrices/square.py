"""What comes of a square matrix's LU factors: solutions, the inverse and the determinant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tinydnn._autograd.tape import RESULT, Tensor, record, record_multi, wrap
from tinydnn._core import Array, dtype
from tinydnn._ops.compare import where
from tinydnn._ops.matrices.lapack import INFO, lapack
from tinydnn._ops.matrices.operands import (
    are_vectors,
    as_columns,
    check_sides,
    in_full_precision,
    matrices,
)

# Larger matrices keep their factors for the gradient. NumPy's batched solver does not return them.
_LARGEST_FACTORED_AGAIN = 32
_SINGULAR = (
    ": {matrix} is singular, since pivot {code} (counted from 1) is zero; linalg.lstsq and "
    "linalg.pinv take singular matrices"
)


class SolutionInfo(NamedTuple):
    """A solution, and 0 or the number of the first pivot that is zero."""

    result: Tensor
    info: Tensor


class InverseInfo(NamedTuple):
    """An inverse, and 0 or the number of the first pivot that is zero."""

    inverse: Tensor
    info: Tensor


class SignLogarithm(NamedTuple):
    """A determinant's sign, and the logarithm of its absolute value."""

    sign: Tensor
    logabsdet: Tensor


@in_full_precision
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with ``A @ X == B``, or ``X @ A == B`` if not `left`.

    `B` holds vectors if it has one dim, or the shape ``A.shape[:-1]``.
    """
    return _solve("linalg.solve", A, B, left, True).result


@in_full_precision
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False
) -> SolutionInfo:
    """Like ``solve``, but returns a status code for each matrix instead of raising an error."""
    return _solve("linalg.solve_ex", A, B, left, check_errors)


def _solve(op: str, A: Tensor, B: Tensor, left: bool, check: bool) -> SolutionInfo:
    matrices(op, A, square=True)
    if vectors := are_vectors(op, A, B):
        if not left:
            raise RuntimeError(
                f"{op}: with left=False, B must hold matrices, but shape {tuple(B.shape)} stands "
                "for vectors; pass B.unsqueeze(-2)"
            )
        B = B.unsqueeze(-1)
    check_sides(op, A, B, left)
    if not left:
        A, B = A.mT, B.mT
    B, restore = as_columns(op, A, B)
    X, info = _eliminate(A, B, op + _SINGULAR if check else None)
    X = restore(X)
    return SolutionInfo(X.squeeze(-1) if vectors else X if left else X.mT, wrap(info))


def _eliminate(A: Tensor, B: Tensor, failure: str | None) -> tuple[Tensor, Array]:
    a, b = A._array, B._array
    batch, size = a.shape[:-2], a.shape[-1]
    if size <= _LARGEST_FACTORED_AGAIN:
        x, info = lapack("solve", batch, [a, b], [(b.shape[-2:], b.dtype), INFO], failure=failure)
        return record_multi("solve", [x], (A, B), _solve_rule, A, RESULT)[0], info
    results = [((size, size), a.dtype), ((size,), dtype.int32), INFO]
    factors, pivots, info = lapack("lu", batch, [a], results, failure=failure)
    return _with_factors(A, B, wrap(factors), wrap(pivots), False), info


def _with_factors(
    A: Tensor, B: Tensor, factors: Tensor, pivots: Tensor, transposed: bool
) -> Tensor:
    """The factors are those of `A`, or of its transpose. The gradient goes to `A`, not to them."""
    b = B._array
    inputs = [factors._array, pivots._array, b]
    x = lapack("lu_solve", b.shape[:-2], inputs, [(b.shape[-2:], b.dtype)], transposed)
    return record_multi("solve", x, (A, B), _solve_rule, A, RESULT, factors, pivots, transposed)[0]


def _solve_rule(
    grads: Sequence[Tensor],
    needs: Sequence[bool],
    A: Tensor,
    X: Tensor,
    factors: Tensor | None = None,
    pivots: Tensor | None = None,
    transposed: bool = False,
) -> list[Tensor | None]:
    if factors is None or pivots is None:
        of_B = _eliminate(A.mT, grads[0], None)[0]
    else:
        of_B = _with_factors(A.mT, grads[0], factors, pivots, not transposed)
    return [-of_B @ X.mT if needs[0] else None, of_B if needs[1] else None]


@in_full_precision
def inv(A: Tensor) -> Tensor:
    """The inverse. To multiply by it, ``solve`` is faster and more accurate."""
    return invert("linalg.inv", A, True).inverse


@in_full_precision
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseInfo:
    """Like ``inv``, but returns a status code for each matrix instead of raising an error."""
    return invert("linalg.inv_ex", A, check_errors)


def invert(op: str, A: Tensor, check: bool) -> InverseInfo:
    a, failure = matrices(op, A, square=True), op + _SINGULAR if check else None
    x, info = lapack("inv", a.shape[:-2], [a], [(a.shape[-2:], a.dtype), INFO], failure=failure)
    inverse = record("inv", x, (A, lambda grad, X: -(X.mT @ grad @ X.mT), RESULT))
    return InverseInfo(inverse, wrap(info))


def _each(numbers: Tensor) -> Tensor:
    """One number for each matrix, in a shape that broadcasts with the matrices."""
    return numbers.unsqueeze(-1).unsqueeze(-1)


@in_full_precision
def det(A: Tensor) -> Tensor:
    """The determinant. Its first two derivatives hold at singular matrices too."""
    a = matrices("linalg.det", A, square=True)
    (result,) = lapack("det", a.shape[:-2], [a], [((), a.dtype)])
    return record("det", result, (A, lambda grad, A: _each(grad) * _cofactors(A), A))


def _cofactors(A: Tensor) -> Tensor:
    a = A._array
    (result,) = lapack("cofactors", a.shape[:-2], [a], [(a.shape[-2:], a.dtype)])
    return record("det", result, (A, _second_derivative, A))


def _second_derivative(G: Tensor, A: Tensor) -> Tensor:
    """The determinant's Hessian times `G`. The Hessian is symmetric, so this is its own rule."""
    a, results = A._array, [(A._array.shape[-2:], A.dtype)]
    (result,) = lapack("cofactors_derivative", a.shape[:-2], [a, G._array], results)
    return record("det", result, (G, _second_derivative, A), (A, _third_derivative, G, A))


def _third_derivative(H: Tensor, G: Tensor, A: Tensor) -> Tensor:
    X = invert("the third derivative of linalg.det", A, True).inverse
    P, Q = X @ G, X @ H
    p, q, pq = (_each(M.diagonal(0, -2, -1).sum(-1)) for M in (P, Q, P @ Q))
    return _each(det(A)) * ((p * q - pq) * X + (P @ Q + Q @ P - p * Q - q * P) @ X).mT


@in_full_precision
def slogdet(A: Tensor) -> SignLogarithm:
    """The determinant's sign, and the logarithm of its absolute value: 0 and -inf if singular."""
    a = matrices("linalg.slogdet", A, square=True)
    sign, logarithm = lapack("slogdet", a.shape[:-2], [a], [((), a.dtype)] * 2)
    return SignLogarithm(wrap(sign), record("slogdet", logarithm, (A, _logarithm_gradient, A)))


def _logarithm_gradient(grad: Tensor, A: Tensor) -> Tensor:
    return _each(grad) * invert("linalg.slogdet", A.mT, False).inverse


@in_full_precision
def logdet(A: Tensor) -> Tensor:
    matrices("logdet", A, square=True)
    sign, logarithm = slogdet(A)
    return where(sign < 0, float("nan"), logarithm)
