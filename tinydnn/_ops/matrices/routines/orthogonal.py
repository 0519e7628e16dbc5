"""Routines that find orthogonal factors, and least squares by means of those."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinydnn._ops.matrices.routines.stacks import are_finite, diagonals, flipped, fortran, routine
from tinydnn._ops.matrices.routines.threads import Stack, scipy_linalg

# A pivot within this many epsilons of its column's size has no digit that can be trusted.
_ROUNDINGS = 8


def _decompose(
    results: Sequence[Stack],
    info: Stack,
    inputs: Sequence[Stack],
    batched: Callable[..., Sequence[Stack]],
    *single: Callable[..., Sequence[Stack]],
) -> None:
    """Fill `results` by NumPy, or else for each matrix by the first of `single` that converges."""
    A = inputs[0]
    info[:] = 0
    if not np.isfinite(A).all():  # LAPACK may return finite nonsense for these, or never return
        info[:] = ~are_finite(A)
        inputs = [np.where(info[:, None, None], 0, A), *inputs[1:]]
    if not A.size or A[0].size <= (128 if len(A) > 1 else 32) ** 2:
        with contextlib.suppress(np.linalg.LinAlgError):
            for result, found in zip(results, batched(*inputs), strict=True):
                result[:] = found
            return
    for i in range(len(A)):
        for function in single:
            with contextlib.suppress(np.linalg.LinAlgError):
                for result, found in zip(results, function(*(x[i] for x in inputs)), strict=True):
                    result[i] = found
                break
        else:
            info[i] = 1


@routine(3, 8, fails=True, slices=16)
def eigh(values: Stack, vectors: Stack, info: Stack, A: Stack) -> None:
    single = functools.partial(scipy_linalg.eigh, driver="evd", check_finite=False)
    _decompose([values, vectors], info, [_lower(A)], np.linalg.eigh, single)


@routine(2, 3, fails=True, slices=16)
def eigvalsh(values: Stack, info: Stack, A: Stack) -> None:
    def single(a: Stack) -> list[Stack]:
        return [scipy_linalg.eigvalsh(a, driver="evd", check_finite=False)]

    _decompose([values], info, [_lower(A)], lambda a: [np.linalg.eigvalsh(a)], single)


def _lower(A: Stack) -> Stack:
    """The triangle that is not read may hold anything."""
    return A if np.isfinite(A).all() else np.tril(A)


def _svd_drivers(**options: bool) -> list[Callable[..., Any]]:
    svd = functools.partial(scipy_linalg.svd, check_finite=False, **options)
    return [functools.partial(svd, lapack_driver=name) for name in ("gesdd", "gesvd")]


@routine(4, 20, fails=True, slices=16)
def svd(U: Stack, S: Stack, Vh: Stack, info: Stack, A: Stack, full: bool) -> None:
    batched = functools.partial(np.linalg.svd, full_matrices=full)
    _decompose([U, S, Vh], info, [A], batched, *_svd_drivers(full_matrices=full))


@routine(2, 6, fails=True, slices=16)
def svdvals(S: Stack, info: Stack, A: Stack) -> None:
    def alone(function: Callable[..., Stack]) -> Callable[[Stack], list[Stack]]:
        return lambda a: [function(a, compute_uv=False)]

    _decompose([S], info, [A], alone(np.linalg.svd), *map(alone, _svd_drivers()))


@routine(2, 3, slices=16)
def qr(Q: Stack, R: Stack, A: Stack, complete: bool) -> None:
    """It computes only R if Q has no room."""
    if not A.size or A[0].size <= (64 if len(A) > 1 else 32) ** 2:
        if Q.size:
            Q[:], R[:] = np.linalg.qr(A, "complete" if complete else "reduced")
        elif R.size:
            R[:] = np.linalg.qr(A, "r")
    else:
        mode = "raw" if not Q.size else "full" if complete else "economic"
        for i in range(len(A)):
            q, R[i] = scipy_linalg.qr(A[i], mode=mode, check_finite=False)
            if Q.size:
                Q[i] = q
    if not np.isfinite(A).all():
        Q[~are_finite(A)] = R[~are_finite(A)] = np.nan


@routine(4, 6, fails=True, slices=16)
def lstsq(X: Stack, rank: Stack, S: Stack, info: Stack, A: Stack, B: Stack, rcond: Stack) -> None:
    def batched(A: Stack, B: Stack, rcond: Stack) -> list[Stack]:
        U, S, Vh = np.linalg.svd(A, full_matrices=False)
        kept = rcond[..., None] * S[..., :1] < S
        scaled = flipped(U) @ B * np.where(kept, 1 / S, 0)[..., None]
        return [flipped(Vh) @ scaled, kept.sum(-1), S]

    def single(a: Stack, b: Stack, rcond: Stack) -> list[Stack]:
        # gelsd would replace a cutoff outside (0, 1) with its own.
        if not (b.size and np.isfinite(b).all() and 0 < rcond < 1):
            return batched(a, b, np.asarray(rcond))
        x, _, rank, s = scipy_linalg.lstsq(a, b, float(rcond), check_finite=False)
        return [x, rank, s]

    _decompose([X, rank, S], info, [A, B, rcond], batched, single)


@routine(3, 3, fails=True)
def lstsq_by_qr(X: Stack, rank: Stack, info: Stack, A: Stack, B: Stack, rcond: Stack) -> None:
    """With pivoting, which finds the rank several times faster than an SVD."""
    (m, n), k = A.shape[1:], B.shape[-1]
    if not (A.size and k and np.isfinite(A).all() and np.isfinite(B).all() and rcond.all()):
        lstsq(X, rank, np.empty((len(A), min(m, n))), info, A, B, rcond)
        return
    # LAPACK's blocks have at most 64 columns.
    gelsy, room = fortran("gelsy", A.dtype), 2 * min(m, n) + 2 * n + 64 * (max(n, k) + 1)
    sides = flipped(np.zeros((len(A), k, max(m, n)), A.dtype))
    sides[:, :m], info[:], pivots = B, 0, np.zeros((len(A), n), np.int32)
    for i in range(len(A)):
        rank[i] = gelsy(A[i], sides[i], pivots[i], rcond[i], room, overwrite_b=True)[3]
    X[:] = sides[:, :n]


@routine(2, 3, fails=True)
def lstsq_full_rank(X: Stack, info: Stack, A: Stack, B: Stack) -> None:
    """The code is the number of the first column, or a wide matrix's row, that is dependent."""
    X[:], info[:] = 0, 0
    if not A.size:
        return
    (m, n), k = A.shape[1:], B.shape[-1]
    gels, room = fortran("gels", A.dtype), min(m, n) + 64 * max(min(m, n), k)
    sides = flipped(np.zeros((len(A), max(k, 1), max(m, n)), A.dtype))
    sides[:, :m, :k], factors = B, np.zeros((len(A), min(m, n), min(m, n)))
    for i in np.flatnonzero(finite := are_finite(A)):
        factored, solved, _ = gels(A[i], sides[i], lwork=room)
        X[i], factors[i] = solved[:n, :k], factored[:n] if m >= n else factored[:, :m].T
    # LAPACK reports only a pivot of exactly zero, and divides by one that rounding has left. Each
    # pivot is compared with its own column, so the columns' units do not matter.
    sizes = abs(np.triu(factors))
    dependent = diagonals(sizes) <= _ROUNDINGS * np.finfo(A.dtype).eps * sizes.max(1)
    info[:] = np.where(dependent.any(1) | ~finite, dependent.argmax(1) + 1, 0)
