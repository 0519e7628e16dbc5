"""Routines for triangular matrices. LAPACK stores by columns, so it sees ours transposed."""

from __future__ import annotations

import numpy as np

from tinydnn._ops.matrices.routines.stacks import diagonals, flipped, fortran, routine, suits_numpy
from tinydnn._ops.matrices.routines.threads import Stack


def _first(marks: Stack) -> Stack:
    """The place of each row's first True, counted from 1, or 0."""
    return np.where(marks.any(-1), marks.argmax(-1) + 1, 0)


@routine(2, 1 / 3, fails=True)
def cholesky(L: Stack, info: Stack, A: Stack) -> None:
    info[:] = 0
    try:
        if is_done := suits_numpy(A):
            L[:] = np.linalg.cholesky(A)
    except np.linalg.LinAlgError:
        is_done = False
    if not is_done:
        L[:], potrf = A, fortran("potrf", A.dtype)
        info[:] = [potrf(each, overwrite_a=True)[1] for each in flipped(L)]
    if np.count_nonzero(lost := np.isnan(diagonals(L))):  # OpenBLAS takes NaN for positive
        first = _first(lost)
        info[:] = np.where((first > 0) & ((info == 0) | (first < info)), first, info)


@routine(1, 1)
def triangular_solve(
    X: Stack, A: Stack, B: Stack, upper: bool, unit: bool, transposed: bool
) -> None:
    """`upper` describes A as it is stored."""
    if not X.size or (suits_numpy(A, 10) and _by_elimination(X, A, B, upper, unit, transposed)):
        return
    X[:] = B
    if X.shape[-1] == 1:
        trsv = fortran("trsv", A.dtype)
        for a, x in zip(flipped(A), X[..., 0], strict=True):
            trsv(a, x, lower=upper, trans=not transposed, diag=unit, overwrite_x=True)
        return
    trsm = fortran("trsm", A.dtype)
    for a, x in zip(flipped(A), flipped(X), strict=True):
        trsm(1, a, x, side=1, lower=upper, trans_a=transposed, diag=unit, overwrite_b=True)


def _by_elimination(
    X: Stack, A: Stack, B: Stack, upper: bool, unit: bool, transposed: bool
) -> bool:
    """Whether NumPy's general solver did it. On an upper triangle that is back substitution."""
    if transposed:
        A, upper = flipped(A), not upper
    if not upper:
        X, A, B = X[:, ::-1], A[:, ::-1, ::-1], B[:, ::-1]
    A = np.triu(A, 1) + np.eye(A.shape[-1]) if unit else np.triu(A)
    try:
        X[:] = np.linalg.solve(A, B)
    except np.linalg.LinAlgError:
        return False
    return bool(np.isfinite(X).all())  # it multiplies by the zeros too, which spreads a NaN


@routine(2, 2 / 3, fails=True)
def cholesky_inverse(X: Stack, info: Stack, L: Stack) -> None:
    info[:] = _first(diagonals(L) == 0) if L.size else 0
    if suits_numpy(L, 16):
        identity = np.broadcast_to(np.eye(L.shape[-1], dtype=L.dtype), L.shape)
        triangular_solve(X, L, identity, False, False, False)
        X[:] = flipped(X).copy() @ X
        return
    X[:], potri = L, fortran("potri", L.dtype)
    for each in flipped(X):
        potri(each, overwrite_c=True)
    np.copyto(X, flipped(X), where=~np.tri(L.shape[-1], dtype=bool))
