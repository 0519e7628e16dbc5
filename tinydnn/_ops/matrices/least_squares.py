"""Matrices of any shape and rank: the rank, the pseudoinverse and least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tinydnn._autograd.tape import RESULT, Tensor, record, record_multi, wrap
from tinydnn._core import dtype
from tinydnn._ops.arguments import number
from tinydnn._ops.compare import where
from tinydnn._ops.creation import full
from tinydnn._ops.matrices.decompositions import (
    UNDECOMPOSED,
    eigenpairs,
    eigenvalues,
    qr,
    singular_triples,
    singular_values,
)
from tinydnn._ops.matrices.lapack import INFO, lapack
from tinydnn._ops.matrices.operands import (
    are_vectors,
    as_columns,
    check_sides,
    in_full_precision,
    matrices,
)
from tinydnn._ops.matrices.triangular import substitute
from tinydnn._types import finfo

Tolerance = float | Tensor | None
_DEPENDENT = (
    "linalg.lstsq: {matrix} is not finite or does not have full rank, from its column or row "
    "{code} (counted from 1) on; only driver='gels' needs full rank, so leave the driver out"
)


class LeastSquares(NamedTuple):
    """A solution, and what the driver reports about it. What it does not report is empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _rounding(A: Tensor) -> float:
    """The share of the largest singular value below which one is taken for a rounding error."""
    return finfo(A.dtype).eps * max(A.shape[-2:])


def _are_kept(op: str, A: Tensor, sizes: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which of the singular values count as other than zero."""

    def for_each_matrix(given: float | Tensor) -> Tensor:
        if isinstance(given, Tensor):
            return given.detach().to(sizes.dtype).unsqueeze(-1)
        return full((), number(op, given), dtype=sizes.dtype)

    if not sizes.shape[-1]:
        return sizes > 0
    floor = for_each_matrix(0 if atol is None else atol)
    share = for_each_matrix(_rounding(A) if rtol is None else rtol)
    if rtol is None and atol is not None:
        share = where(floor > 0, 0, share)
    return sizes > floor.maximum(share * sizes.amax(-1, True))


def _either(op: str, name: str, old: Tolerance, atol: Tolerance, rtol: Tolerance) -> None:
    if old is not None and (atol is not None or rtol is not None):
        raise TypeError(f"{op}: pass either {name}, or atol and rtol")


@in_full_precision
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """How many singular values exceed both `atol` and `rtol` times the largest."""
    op = "linalg.matrix_rank"
    matrices(op, input)
    _either(op, "tol", tol, atol, rtol)
    if tol is not None:
        atol, rtol = tol, 0
    A = input.detach()
    sizes = eigenvalues(op, A).abs() if hermitian else singular_values(op, A)
    return _are_kept(op, A, sizes, atol, rtol).sum(-1)


@in_full_precision
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """The pseudoinverse. It drops singular values up to `atol`, or `rtol` times the largest.

    `rcond` is another name for `rtol`. With `hermitian`, only the lower triangle is read.
    """
    op = "linalg.pinv"
    matrices(op, input)
    _either(op, "rcond", rcond, atol, rtol)
    A = input.detach()
    if hermitian:
        S, U = eigenpairs(op, A)
        V = U
    else:
        U, S, Vh = singular_triples(op, A)
        V = Vh.mT
    kept = _are_kept(op, A, S.abs(), atol, rtol if rcond is None else rcond)
    result = V * where(kept, S.reciprocal(), 0).unsqueeze(-2) @ U.mT
    return record("pinv", result._array, (input, _pinv_gradient, input, RESULT))


def _scale_of(P: Tensor) -> Tensor:
    """Unscaled, products of several P would overflow or underflow long before a gradient does."""
    size = P.detach().abs().sum((-2, -1), True)
    return where(size > 0, size, 1)


def _pinv_gradient(grad: Tensor, A: Tensor, P: Tensor) -> Tensor:
    """Golub and Pereyra's, which holds while the rank stays the same."""
    if A.shape[-2] < A.shape[-1]:  # so that no product is square in the longer side
        return _pinv_gradient(grad.mT, A.mT, P.mT).mT
    scale = _scale_of(P)
    grad, A, P = grad * scale, A * scale, P / scale
    inner = grad @ P.mT
    columns, rows = grad.mT @ (P @ P.mT), P.mT @ inner.mT
    return ((columns - A @ (P @ columns)) + (rows - rows @ (P @ A)) - P.mT @ inner) * scale


@in_full_precision
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LeastSquares:
    """The shortest X among those that minimize the norm of ``input @ X - b``.

    Singular values up to `rcond` times the largest count as zero. `driver` chooses the other
    results: "gelsy" (the default) the rank, "gels" the residuals, "gelsd" and "gelss" all three.
    "gels" ignores `rcond`, and raises unless the matrix has full rank.
    """
    op, A = "linalg.lstsq", input
    a = matrices(op, A)
    driver = "gelsy" if driver is None else driver.lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(
            f"{op}: driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', got {driver!r}"
        )
    vectors = are_vectors(op, A, b)
    B = b.unsqueeze(-1) if vectors else b
    check_sides(op, A, B)
    cutoff = _rounding(A) if rcond is None else number(op, rcond)
    if cutoff < 0:
        cutoff = finfo(A.dtype).eps
    columns, restore = as_columns(op, A, B)
    batch, (m, n) = a.shape[:-2], a.shape[-2:]
    inputs, results = [a, columns._array], [((n, columns.shape[-1]), a.dtype), INFO]
    routine, failure = "lstsq_full_rank", _DEPENDENT
    if driver != "gels":
        routine, failure = "lstsq_by_qr" if driver == "gelsy" else "lstsq", op + UNDECOMPOSED
        inputs.append(full(batch, cutoff, dtype=a.dtype)._array)
        results.insert(-1, ((), dtype.int32))
    if routine == "lstsq":
        results.insert(-1, ((min(m, n),), a.dtype))
    x, *reports = lapack(routine, batch, inputs, results, failure=failure)
    saved = A, columns, None if driver == "gels" else cutoff
    X = restore(record_multi("lstsq", [x], (A, columns), _lstsq_rule, *saved)[0])
    whole = X.shape[:-2]
    return LeastSquares(
        X.squeeze(-1) if vectors else X,
        (A @ X - B).square().sum(-2) if m > n and driver != "gelsy" else A.new_empty(0),
        wrap(reports[0]).long().expand(whole).contiguous()
        if driver != "gels"
        else A.new_empty(0, dtype=dtype.int64),
        wrap(reports[1]).expand(*whole, -1).clone() if routine == "lstsq" else A.new_empty(0),
    )


def _full_rank_pinv(A: Tensor) -> Tensor:
    """Unlike an SVD, a QR decomposition stays accurate if the columns differ in scale."""
    if A.shape[-2] < A.shape[-1]:
        return _full_rank_pinv(A.mT).mT
    Q, R = qr(A)
    return substitute(R, Q.mT, True)


def _lstsq_rule(
    grads: Sequence[Tensor], needs: Sequence[bool], A: Tensor, B: Tensor, cutoff: float | None
) -> list[Tensor | None]:
    """Without a `cutoff`, the rank is full."""
    P = _full_rank_pinv(A) if cutoff is None else pinv(A, cutoff)
    grad, (m, n) = grads[0], A.shape[-2:]
    of_B = P.mT @ grad
    if not needs[0]:
        return [None, of_B]
    X = P @ B
    of_A = -of_B @ X.mT
    # At full rank one or both of these terms are zero, and would add only their rounding errors.
    if cutoff is not None or m > n:
        scale = _scale_of(P)
        of_A = of_A + (B - A @ X) * scale @ (P / scale @ of_B).mT
    if cutoff is not None or m < n:
        of_A = of_A + P.mT @ X @ (grad - A.mT @ of_B).mT
    return [of_A, of_B if needs[1] else None]
