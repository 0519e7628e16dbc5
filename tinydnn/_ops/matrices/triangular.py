"""Cholesky factors, and systems with a triangular matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tinydnn._autograd.tape import RESULT, Tensor, record, record_multi, wrap
from tinydnn._ops.matrices.lapack import INFO, lapack
from tinydnn._ops.matrices.operands import as_columns, check_sides, in_full_precision, matrices


class CholeskyInfo(NamedTuple):
    """A Cholesky factor, and 0 or the order of the first minor that is not positive-definite."""

    L: Tensor
    info: Tensor


class TriangularSolution(NamedTuple):
    """A solution, and a copy of the matrix."""

    solution: Tensor
    cloned_coefficient: Tensor


@in_full_precision
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with ``L @ L.mT == input``, or with `upper` its transpose.

    Only that triangle of `input` is read.
    """
    return _cholesky("linalg.cholesky", input, upper, True).L


@in_full_precision
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> CholeskyInfo:
    """Like ``cholesky``, but returns a status code for each matrix instead of raising an error."""
    return _cholesky("linalg.cholesky_ex", input, upper, check_errors)


def _cholesky(op: str, A: Tensor, upper: bool, check: bool) -> CholeskyInfo:
    a = matrices(op, A, square=True)
    if upper:
        L, info = _cholesky(op, A.mT, False, check)
        return CholeskyInfo(L.mT, info)
    failure = op + (
        ": {matrix} is not positive-definite, from its leading minor of order {code} on; if "
        "rounding is the cause, add a small number to its diagonal or use float64"
    )
    shape, raising = a.shape, failure if check else None
    factor, codes = lapack(
        "cholesky", shape[:-2], [a], [(shape[-2:], a.dtype), INFO], failure=raising
    )
    return CholeskyInfo(record("cholesky", factor, (A, _cholesky_gradient, RESULT)), wrap(codes))


def _cholesky_gradient(grad: Tensor, L: Tensor) -> Tensor:
    """It is symmetric, as in PyTorch, so a step along it keeps the matrix symmetric."""
    inner = L.mT @ grad
    inner = (inner.tril() + inner.tril(-1).mT) * 0.5
    return substitute(L.mT, substitute(L.mT, inner, True).mT, True)


def substitute(A: Tensor, B: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """Solve ``A @ X = B`` for a triangle of `A`. Both have the same batch dims."""
    a, b = A._array, B._array
    transposed = not a.is_contiguous() and a.strides[-2] == 1
    stored = A.detach().mT._array if transposed else a
    options = upper != transposed, unit, transposed
    x = lapack("triangular_solve", b.shape[:-2], [stored, b], [(b.shape[-2:], b.dtype)], *options)
    return record_multi("solve_triangular", x, (A, B), _substitute_rule, A, RESULT, upper, unit)[0]


def _substitute_rule(
    grads: Sequence[Tensor], needs: Sequence[bool], A: Tensor, X: Tensor, upper: bool, unit: bool
) -> list[Tensor | None]:
    of_B = substitute(A.mT, grads[0], not upper, unit)
    if not needs[0]:
        return [None, of_B]
    of_A = -of_B @ X.mT
    return [of_A.triu(int(unit)) if upper else of_A.tril(-unit), of_B if needs[1] else None]


def _solve(op: str, A: Tensor, B: Tensor, upper: bool, left: bool, unit: bool) -> Tensor:
    matrices(op, A, square=True)
    check_sides(op, A, B, left)
    if not left:
        return _solve(op, A.mT, B.mT, not upper, True, unit).mT
    B, restore = as_columns(op, A, B)
    return restore(substitute(A, B, bool(upper), bool(unit)))


@in_full_precision
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """The X with ``input @ X == B``, or ``X @ input == B`` if not `left`.

    Only one triangle of `input` is read. With `unitriangular`, its diagonal counts as ones.
    """
    return _solve("linalg.solve_triangular", input, B, upper, left, unitriangular)


@in_full_precision
def triangular_solve(
    B: Tensor, A: Tensor, upper: bool, transpose: bool, unit: bool
) -> TriangularSolution:
    matrices("triangular_solve", A, square=True)
    system, upper = (A.mT, not upper) if transpose else (A, upper)
    X = _solve("triangular_solve", system, B, upper, True, unit)
    return TriangularSolution(X, A.expand(*X.shape[:-2], -1, -1).clone())


@in_full_precision
def cholesky_solve(B: Tensor, factor: Tensor, upper: bool) -> Tensor:
    matrices("cholesky_solve", factor, square=True)
    check_sides("cholesky_solve", factor, B)
    L = factor.mT if upper else factor
    B, restore = as_columns("cholesky_solve", L, B)
    return restore(substitute(L.mT, substitute(L, B, False), True))


@in_full_precision
def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    shape = matrices("cholesky_inverse", factor, square=True).shape
    L = factor.mT if upper else factor
    failure = (
        "cholesky_inverse: {matrix} is singular, since element {code} of its diagonal (counted "
        "from 1) is zero; pass the result of linalg.cholesky"
    )
    results = [(shape[-2:], L.dtype), INFO]
    inverse, _ = lapack("cholesky_inverse", shape[:-2], [L._array], results, failure=failure)
    return record("cholesky_inverse", inverse, (L, _inverse_gradient, L, RESULT))


def _inverse_gradient(grad: Tensor, L: Tensor, inverse: Tensor) -> Tensor:
    return -(inverse @ (grad + grad.mT) @ (inverse @ L.tril())).tril()
