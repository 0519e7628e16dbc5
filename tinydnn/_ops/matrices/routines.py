"""What the LAPACK kernel computes, on NumPy arrays whose first dim is the batch.

Each routine takes its results, its inputs and its options. NumPy loops over a batch natively, but
computes in float64 and does not say which matrix failed. So it takes batches of small matrices, and
SciPy takes the others one at a time, along with any batch in which NumPy met a failure.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinydnn._ops.matrices.threads import Stack, share

# isort: split
import scipy.linalg  # only now, since threads.py chooses how it is loaded

Routine = Callable[..., None]
_ROUTINES: dict[str, tuple[Routine, int, bool, float]] = {}
# What a call of LAPACK costs however small the matrix is, and what each element adds.
_WORK_PER_CALL, _WORK_PER_ELEMENT = 5000, 300


def _routine(results: int, work: float, fails: bool = False) -> Callable[[Routine], Routine]:
    """Declare how many results a routine has, its work over n ** 3, and if the last is INFO."""

    def register(function: Routine) -> Routine:
        _ROUTINES[function.__name__] = function, results, fails, work
        return function

    return register


def run(name: str, stacks: Sequence[Stack], options: Sequence[bool]) -> tuple[int, int] | None:
    """Fill the results. If a matrix failed, return the first one's place and code."""
    if not len(stacks[0]):
        return None
    function, results, fails, factor = _ROUTINES[name]
    elements = max(stacks[0].size, stacks[results].size) // len(stacks[0])
    # One right-hand side takes n * n steps, not n ** 3.
    depth = min(stacks[results].shape[1:] + stacks[-1].shape[1:] * name.endswith("_solve"))
    work = factor * elements * depth
    small = _WORK_PER_CALL + factor * _WORK_PER_ELEMENT * min(elements, 4096)
    share(function, stacks, options, work + small)
    if fails and np.count_nonzero(info := stacks[results - 1]):
        place = int(np.flatnonzero(info)[0])
        return place, int(info[place])
    return None


@functools.cache
def _fortran(name: str, kind: np.dtype[Any]) -> Any:
    library = scipy.linalg.blas if name in ("trsm", "trsv") else scipy.linalg.lapack
    return getattr(library, ("s" if kind == np.float32 else "d") + name)


def _suits_numpy(A: Stack, largest: int = 32) -> bool:
    """SciPy's wrappers refuse empty matrices."""
    return not A.size or (len(A) > 2 and A.shape[-1] <= largest)


def _flipped(A: Stack) -> Stack:
    return A.swapaxes(-1, -2)


def _diagonals(A: Stack) -> Stack:
    return A.diagonal(0, -2, -1)


def _first(marks: Stack) -> Stack:
    """The place of each row's first True, counted from 1, or 0."""
    return np.where(marks.any(-1), marks.argmax(-1) + 1, 0)


def _are_finite(A: Stack) -> Stack:
    return np.asarray(np.isfinite(A).all((1, 2)))


# Triangular matrices. LAPACK's are stored by columns, so it sees each of ours transposed.


@_routine(2, 1 / 3, fails=True)
def cholesky(L: Stack, info: Stack, A: Stack) -> None:
    info[:] = 0
    try:
        if is_done := _suits_numpy(A):
            L[:] = np.linalg.cholesky(A)
    except np.linalg.LinAlgError:
        is_done = False
    if not is_done:
        L[:], potrf = A, _fortran("potrf", A.dtype)
        info[:] = [potrf(each, overwrite_a=True)[1] for each in _flipped(L)]
    if np.count_nonzero(lost := np.isnan(_diagonals(L))):  # OpenBLAS takes NaN for positive
        first = _first(lost)
        info[:] = np.where((first > 0) & ((info == 0) | (first < info)), first, info)


@_routine(1, 1)
def triangular_solve(
    X: Stack, A: Stack, B: Stack, upper: bool, unit: bool, transposed: bool
) -> None:
    """`upper` describes A as it is stored."""
    if not X.size or (_suits_numpy(A, 10) and _by_elimination(X, A, B, upper, unit, transposed)):
        return
    X[:] = B
    if X.shape[-1] == 1:
        trsv = _fortran("trsv", A.dtype)
        for a, x in zip(_flipped(A), X[..., 0], strict=True):
            trsv(a, x, lower=upper, trans=not transposed, diag=unit, overwrite_x=True)
        return
    trsm = _fortran("trsm", A.dtype)
    for a, x in zip(_flipped(A), _flipped(X), strict=True):
        trsm(1, a, x, side=1, lower=upper, trans_a=transposed, diag=unit, overwrite_b=True)


def _by_elimination(
    X: Stack, A: Stack, B: Stack, upper: bool, unit: bool, transposed: bool
) -> bool:
    """Whether NumPy's general solver did it. On an upper triangle that is back substitution."""
    if transposed:
        A, upper = _flipped(A), not upper
    if not upper:
        X, A, B = X[:, ::-1], A[:, ::-1, ::-1], B[:, ::-1]
    A = np.triu(A, 1) + np.eye(A.shape[-1]) if unit else np.triu(A)
    try:
        X[:] = np.linalg.solve(A, B)
    except np.linalg.LinAlgError:
        return False
    return bool(np.isfinite(X).all())  # it multiplies by the zeros too, which spreads a NaN


@_routine(2, 2 / 3, fails=True)
def cholesky_inverse(X: Stack, info: Stack, L: Stack) -> None:
    info[:] = _first(_diagonals(L) == 0) if L.size else 0
    if _suits_numpy(L, 16):
        identity = np.broadcast_to(np.eye(L.shape[-1], dtype=L.dtype), L.shape)
        triangular_solve(X, L, identity, False, False, False)
        X[:] = _flipped(X).copy() @ X
        return
    X[:], potri = L, _fortran("potri", L.dtype)
    for each in _flipped(X):
        potri(each, overwrite_c=True)
    np.copyto(X, _flipped(X), where=~np.tri(L.shape[-1], dtype=bool))


# Square matrices


@_routine(3, 2 / 3, fails=True)
def lu(factors: Stack, pivots: Stack, info: Stack, A: Stack) -> None:
    """The factors are stored by columns."""
    factors[:], getrf = _flipped(A), _fortran("getrf", A.dtype)
    for i, each in enumerate(_flipped(factors)):
        _, pivots[i], info[i] = getrf(each, overwrite_a=True)
    _keep_nans(A, factors)


@_routine(1, 2)
def lu_solve(X: Stack, factors: Stack, pivots: Stack, B: Stack, transposed: bool) -> None:
    getrs = _fortran("getrs", B.dtype)
    for i in range(len(X) if X.size else 0):  # the wrapper writes to the pivots for a while
        X[i] = getrs(factors[i].T, pivots[i].copy(), B[i], trans=transposed)[0]


@_routine(2, 8 / 3, fails=True)
def solve(X: Stack, info: Stack, A: Stack, B: Stack) -> None:
    if _suits_numpy(A):
        with contextlib.suppress(np.linalg.LinAlgError):
            X[:], info[:] = np.linalg.solve(A, B), 0
            _keep_nans(A, X)
            return
    getrf, getrs = _fortran("getrf", A.dtype), _fortran("getrs", A.dtype)
    for i in range(len(A)):
        factors, pivots, info[i] = getrf(A[i])
        if X.size:
            X[i] = getrs(factors, pivots, B[i])[0]
    _keep_nans(A, X)


@_routine(2, 8 / 3, fails=True)
def inv(X: Stack, info: Stack, A: Stack) -> None:
    identity = np.eye(A.shape[-1], dtype=A.dtype).T[None]
    solve(X, info, A, identity if len(A) == 1 else np.broadcast_to(identity, A.shape))


def _factored(A: Stack) -> tuple[Stack, Stack, Stack]:
    """The results of `lu`, with numbers whose product is the determinant in the place of INFO."""
    factors, pivots = np.empty(A.shape, A.dtype), np.empty(A.shape[:2], np.int32)
    lu(factors, pivots, np.empty(len(A), np.int32), A)
    terms = _diagonals(factors).astype(np.float64)
    return factors, pivots, np.where(pivots == np.arange(A.shape[-1]), terms, -terms)


def _product(terms: Stack) -> Stack:
    """Along the last dim. Partial products may leave float64's range though the whole does not."""
    product = terms.prod(-1)
    if terms.shape[-1] > 2 and not np.all((abs(product) > 1e-290) & (abs(product) < np.inf)):
        return np.asarray(np.sign(terms).prod(-1) * np.exp(np.log(abs(terms)).sum(-1)))
    return np.asarray(product)


@_routine(1, 2 / 3)
def det(result: Stack, A: Stack) -> None:
    result[:] = np.linalg.det(A) if _suits_numpy(A) else _product(_factored(A)[2])
    _keep_nans(A, result)
    result += 0  # not -0


@_routine(2, 2 / 3)
def slogdet(sign: Stack, logarithm: Stack, A: Stack) -> None:
    if _suits_numpy(A):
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


@_routine(1, 8 / 3)
def cofactors(C: Stack, A: Stack) -> None:
    """The determinant's gradient: ``det(A) * inv(A).T``, or its limit.

    The product is accurate even if A is nearly singular, provided that both come from the same
    factors.
    """
    inverses = np.full(A.shape, np.nan)
    if _suits_numpy(A):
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
    C[:] = determinants[:, None, None] * _flipped(inverses)
    _keep_nans(A, C)
    singular = ((abs(determinants) < 1e-290) | ~_are_finite(inverses)) & _are_finite(A)
    if singular.any():
        U, S, Vh = _rotations(A[singular])
        C[singular] = U * _products_of_others(S)[:, None] @ Vh


@_routine(1, 30)
def cofactors_derivative(D: Stack, A: Stack, G: Stack) -> None:
    """Along G. Between A's singular vectors it takes no division, so it holds at any rank."""
    finite, is_diagonal = _are_finite(A), np.eye(A.shape[-1], dtype=bool)
    U, S, Vh = _rotations(np.where(finite[:, None, None], A, 0))
    weights = np.where(is_diagonal, 0, _products_of_others(np.where(is_diagonal, 1, S[:, None])))
    turned = _flipped(U) @ G @ _flipped(Vh)
    inner = np.where(
        is_diagonal, weights @ _diagonals(turned)[..., None], -weights * _flipped(turned)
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


@_routine(1, 15)
def matrix_exp(X: Stack, A: Stack) -> None:
    finite = _are_finite(A)
    X[~finite] = np.nan
    if A.size and finite.any():
        X[finite] = scipy.linalg.expm(A[finite])


# Decompositions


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
        info[:] = ~_are_finite(A)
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


@_routine(3, 8, fails=True)
def eigh(values: Stack, vectors: Stack, info: Stack, A: Stack) -> None:
    single = functools.partial(scipy.linalg.eigh, driver="evd", check_finite=False)
    _decompose([values, vectors], info, [_lower(A)], np.linalg.eigh, single)


@_routine(2, 3, fails=True)
def eigvalsh(values: Stack, info: Stack, A: Stack) -> None:
    def single(a: Stack) -> list[Stack]:
        return [scipy.linalg.eigvalsh(a, driver="evd", check_finite=False)]

    _decompose([values], info, [_lower(A)], lambda a: [np.linalg.eigvalsh(a)], single)


def _lower(A: Stack) -> Stack:
    """The triangle that is not read may hold anything."""
    return A if np.isfinite(A).all() else np.tril(A)


def _svd_drivers(**options: bool) -> list[Callable[..., Any]]:
    svd = functools.partial(scipy.linalg.svd, check_finite=False, **options)
    return [functools.partial(svd, lapack_driver=name) for name in ("gesdd", "gesvd")]


@_routine(4, 20, fails=True)
def svd(U: Stack, S: Stack, Vh: Stack, info: Stack, A: Stack, full: bool) -> None:
    batched = functools.partial(np.linalg.svd, full_matrices=full)
    _decompose([U, S, Vh], info, [A], batched, *_svd_drivers(full_matrices=full))


@_routine(2, 6, fails=True)
def svdvals(S: Stack, info: Stack, A: Stack) -> None:
    def alone(function: Callable[..., Stack]) -> Callable[[Stack], list[Stack]]:
        return lambda a: [function(a, compute_uv=False)]

    _decompose([S], info, [A], alone(np.linalg.svd), *map(alone, _svd_drivers()))


@_routine(2, 3)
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
            q, R[i] = scipy.linalg.qr(A[i], mode=mode, check_finite=False)
            if Q.size:
                Q[i] = q
    if not np.isfinite(A).all():
        Q[~_are_finite(A)] = R[~_are_finite(A)] = np.nan


@_routine(4, 6, fails=True)
def lstsq(X: Stack, rank: Stack, S: Stack, info: Stack, A: Stack, B: Stack, rcond: Stack) -> None:
    def batched(A: Stack, B: Stack, rcond: Stack) -> list[Stack]:
        U, S, Vh = np.linalg.svd(A, full_matrices=False)
        kept = rcond[..., None] * S[..., :1] < S
        scaled = _flipped(U) @ B * np.where(kept, 1 / S, 0)[..., None]
        return [_flipped(Vh) @ scaled, kept.sum(-1), S]

    def single(a: Stack, b: Stack, rcond: Stack) -> list[Stack]:
        # gelsd would replace a cutoff outside (0, 1) with its own.
        if not (b.size and np.isfinite(b).all() and 0 < rcond < 1):
            return batched(a, b, np.asarray(rcond))
        x, _, rank, s = scipy.linalg.lstsq(a, b, float(rcond), check_finite=False)
        return [x, rank, s]

    _decompose([X, rank, S], info, [A, B, rcond], batched, single)
