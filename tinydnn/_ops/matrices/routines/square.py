"""Routines for square matrices: those that use LU factors, and the exponential."""

from __future__ import annotations

import contextlib

import numpy as np

from tinydnn._ops.matrices.routines.stacks import (
    are_finite,
    diagonals,
    flipped,
    fortran,
    routine,
    suits_numpy,
)
from tinydnn._ops.matrices.routines.threads import Stack, scipy_linalg


@routine(3, 2 / 3, fails=True, slices=4)
def lu(factors: Stack, pivots: Stack, info: Stack, A: Stack) -> None:
    """The factors are stored by columns."""
    factors[:], getrf = flipped(A), fortran("getrf", A.dtype)
    for i, each in enumerate(flipped(factors)):
        _, pivots[i], info[i] = getrf(each, overwrite_a=True)
    _keep_nans(A, factors)


@routine(1, 2)
def lu_solve(X: Stack, factors: Stack, pivots: Stack, B: Stack, transposed: bool) -> None:
    getrs = fortran("getrs", B.dtype)
    for i in range(len(X) if X.size else 0):  # the wrapper writes to the pivots for a while
        X[i] = getrs(factors[i].T, pivots[i].copy(), B[i], trans=transposed)[0]


@routine(2, 8 / 3, fails=True, slices=4)
def solve(X: Stack, info: Stack, A: Stack, B: Stack) -> None:
    if suits_numpy(A):
        with contextlib.suppress(np.linalg.LinAlgError):
            X[:], info[:] = np.linalg.solve(A, B), 0
            _keep_nans(A, X)
            return
    getrf, getrs = fortran("getrf", A.dtype), fortran("getrs", A.dtype)
    for i in range(len(A)):
        factors, pivots, info[i] = getrf(A[i])
        if X.size:
            X[i] = getrs(factors, pivots, B[i])[0]
    _keep_nans(A, X)


@routine(2, 8 / 3, fails=True, slices=4)
def inv(X: Stack, info: Stack, A: Stack) -> None:
    identity = np.eye(A.shape[-1], dtype=A.dtype).T[None]
    solve(X, info, A, identity if len(A) == 1 else np.broadcast_to(identity, A.shape))


def _factored(A: Stack) -> tuple[Stack, Stack, Stack]:
    """The results of `lu`, with numbers whose product is the determinant in the place of INFO."""
    factors, pivots = np.empty(A.shape, A.dtype), np.empty(A.shape[:2], np.int32)
    lu(factors, pivots, np.empty(len(A), np.int32), A)
    terms = diagonals(factors).astype(np.float64)
    return factors, pivots, np.where(pivots == np.arange(A.shape[-1]), terms, -terms)


def _product(terms: Stack) -> Stack:
    """Along the last dim. Partial products may leave float64's range though the whole does not."""
    product = terms.prod(-1)
    if terms.shape[-1] > 2 and not np.all((abs(product) > 1e-290) & (abs(product) < np.inf)):
        return np.asarray(np.sign(terms).prod(-1) * np.exp(np.log(abs(terms)).sum(-1)))
    return np.asarray(product)


@routine(1, 2 / 3, slices=4)
def det(result: Stack, A: Stack) -> None:
    result[:] = np.linalg.det(A) if suits_numpy(A) else _product(_factored(A)[2])
    _keep_nans(A, result)
    result += 0  # not -0


@routine(2, 2 / 3, slices=4)
def slogdet(sign: Stack, logarithm: Stack, A: Stack) -> None:
    if suits_numpy(A):
        sign[:], logarithm[:] = np.linalg.slogdet(A)
    else:
        terms = _factored(A)[2]
        sign[:], logarithm[:] = np.sign(terms).prod(-1) + 0, np.log(abs(terms)).sum(-1)
    _keep_nans(A, sign, logarithm)


def _keep_nans(A: Stack, *results: Stack) -> None:
    """OpenBLAS skips a pivot that is NaN, and goes on to finite results that mean nothing."""
    if np.count_nonzero(lost := np.isnan(A)):
        for each in results:
            each[lost.any((1, 2))] = np.nan


@routine(1, 8 / 3, slices=4)
def cofactors(C: Stack, A: Stack) -> None:
    """The determinant's gradient: ``det(A) * inv(A).T``, or its limit.

    The product is accurate even if A is nearly singular, provided that both come from the same
    factors.
    """
    inverses = np.full(A.shape, np.nan)
    if suits_numpy(A):
        wide = A.astype(np.float64)
        determinants = np.linalg.det(wide)
        regular = determinants != 0
        with contextlib.suppress(np.linalg.LinAlgError):
            inverses[regular] = np.linalg.inv(wide[regular])
    else:
        factors, pivots, terms = _factored(A)
        identity = np.broadcast_to(np.eye(A.shape[-1], dtype=A.dtype), A.shape)
        lu_solve(inverses, factors, pivots, identity, False)
        determinants = _product(terms)
    C[:] = determinants[:, None, None] * flipped(inverses)
    _keep_nans(A, C)
    out_of_range = (abs(determinants) < 1e-290) | np.isinf(determinants)
    singular = (out_of_range | ~are_finite(inverses)) & are_finite(A)
    if singular.any():
        U, S, Vh = _rotations(A[singular])
        C[singular] = U * _products_of_others(S)[:, None] @ Vh


@routine(1, 30, slices=4)
def cofactors_derivative(D: Stack, A: Stack, G: Stack) -> None:
    """Along G. Between A's singular vectors it takes no division, so it holds at any rank."""
    finite, is_diagonal = are_finite(A), np.eye(A.shape[-1], dtype=bool)
    U, S, Vh = _rotations(np.where(finite[:, None, None], A, 0))
    weights = np.where(is_diagonal, 0, _products_of_others(np.where(is_diagonal, 1, S[:, None])))
    turned = flipped(U) @ G @ flipped(Vh)
    inner = np.where(
        is_diagonal, weights @ diagonals(turned)[..., None], -weights * flipped(turned)
    )
    D[:] = U @ inner @ Vh
    D[~finite] = np.nan


def _rotations(A: Stack) -> tuple[Stack, Stack, Stack]:
    """An SVD with ``det(U @ Vh) == 1``, for which the last singular value may be negative."""
    U, S, Vh = np.linalg.svd(A.astype(np.float64))
    sign = np.sign(np.linalg.det(U @ Vh))[:, None]
    U[..., -1:] *= sign[..., None]
    S[:, -1:] *= sign
    return U, S, Vh


def _products_of_others(terms: Stack) -> Stack:
    before, after = np.ones_like(terms), np.ones_like(terms)
    before[..., 1:] = terms[..., :-1].cumprod(-1)
    after[..., :-1] = terms[..., :0:-1].cumprod(-1)[..., ::-1]
    return before * after


@routine(1, 15)
def matrix_exp(X: Stack, A: Stack) -> None:
    finite = are_finite(A)
    X[~finite] = np.nan
    if not A.size:
        return
    above, below = np.triu(A, 1).any((1, 2)), np.tril(A, -1).any((1, 2))
    if (chosen := finite & (above == below)).any():
        X[chosen] = scipy_linalg.expm(A[chosen])
    if (chosen := finite & above & ~below).any():
        X[chosen] = _triangular_exp(A[chosen])
    if (chosen := finite & below & ~above).any():
        X[chosen] = flipped(_triangular_exp(flipped(A[chosen])))


def _triangular_exp(A: Stack) -> Stack:
    """Of upper triangular matrices, scaled down so that SciPy has nothing to square.

    SciPy's squaring takes the diagonal above the main one from differences of exponentials, which
    lose all their digits where two neighbouring eigenvalues are close.
    """
    A, at = A.astype(np.float64), np.arange(A.shape[-1])
    halvings = np.frexp(abs(A).sum(1).max(1))[1].clip(0)
    X = scipy_linalg.expm(np.ldexp(A, -halvings[:, None, None]))
    for left in reversed(range(halvings.max())):
        chosen = halvings > left
        squares = np.triu(X[chosen] @ X[chosen])
        squares[:, at, at] = np.exp(np.ldexp(diagonals(A)[chosen], -left))  # so no error builds up
        X[chosen] = squares
    return np.asarray(X)
