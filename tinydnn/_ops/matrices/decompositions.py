"""Decompositions with orthogonal factors: of symmetric matrices, by singular values, and QR."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tinydnn._autograd.tape import Result, Tensor, record_multi, wrap
from tinydnn._ops.creation import eye
from tinydnn._ops.fused import will_differentiate
from tinydnn._ops.join import cat
from tinydnn._ops.matrices.lapack import INFO, lapack
from tinydnn._ops.matrices.operands import in_full_precision, matrices
from tinydnn._ops.matrices.triangular import substitute

Grads = Sequence[Tensor | None]
UNDECOMPOSED = (
    ": {matrix} has non-finite values, or else the algorithm failed to converge; check it with "
    "isfinite(), or use float64"
)


class Eigenpairs(NamedTuple):
    """Eigenvalues in ascending order, and their eigenvectors as columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVD(NamedTuple):
    """The factors of ``U @ diag(S) @ Vh``."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class UntransposedSVD(NamedTuple):
    """The factors of ``U @ diag(S) @ V.mT``."""

    U: Tensor
    S: Tensor
    V: Tensor


class QR(NamedTuple):
    """A matrix with orthonormal columns, and an upper triangular one."""

    Q: Tensor
    R: Tensor


def _with_lower_triangle(op: str, A: Tensor, UPLO: str) -> Tensor:
    matrices(op, A, square=True)
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{op}: UPLO must be 'L' or 'U', got {UPLO!r}")
    return A if UPLO in "Ll" else A.mT


@in_full_precision
def eigh(input: Tensor, UPLO: str = "L") -> Eigenpairs:
    """The eigenvalues and eigenvectors of a symmetric matrix, of which one triangle is read."""
    return eigenpairs("linalg.eigh", _with_lower_triangle("linalg.eigh", input, UPLO))


@in_full_precision
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of a symmetric matrix, ascending. One triangle is read."""
    return eigenvalues("linalg.eigvalsh", _with_lower_triangle("linalg.eigvalsh", input, UPLO))


def eigenpairs(op: str, A: Tensor) -> Eigenpairs:
    a = matrices(op, A, square=True)
    results = [(a.shape[-1:], a.dtype), (a.shape[-2:], a.dtype), INFO]
    found = lapack("eigh", a.shape[:-2], [a], results, failure=op + UNDECOMPOSED)[:2]
    return Eigenpairs(*record_multi("eigh", found, [A], _eigh_rule, Result(0), Result(1)))


def eigenvalues(op: str, A: Tensor) -> Tensor:
    if will_differentiate(A):
        return eigenpairs(op, A).eigenvalues
    a = matrices(op, A, square=True)
    results = [(a.shape[-1:], a.dtype), INFO]
    return wrap(lapack("eigvalsh", a.shape[:-2], [a], results, failure=op + UNDECOMPOSED)[0])


def _gaps(values: Tensor) -> Tensor:
    """``values[j] - values[i]`` at [i, j], with ones on the diagonal."""
    return values.unsqueeze(-2) - values.unsqueeze(-1) + eye(values.shape[-1], dtype=values.dtype)


def _skew(X: Tensor) -> Tensor:
    return X - X.mT


def _eigh_rule(grads: Grads, needs: Sequence[bool], values: Tensor, V: Tensor) -> Grads:
    """The gradient is symmetric, as in PyTorch."""
    of_values, of_V = grads
    terms = [] if of_values is None else [V * of_values.unsqueeze(-2)]
    if of_V is not None:
        terms.append(V @ (_skew(V.mT @ of_V) * 0.5 / _gaps(values)))
    return [sum(terms[1:], terms[0]) @ V.mT]


@in_full_precision
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVD:
    """The singular value decomposition, with the values descending.

    Without `full_matrices`, U and Vh have only as many vectors as there are values.
    """
    _refuse_driver("linalg.svd", driver)
    return singular_triples("linalg.svd", A, bool(full_matrices))


@in_full_precision
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, descending."""
    _refuse_driver("linalg.svdvals", driver)
    return singular_values("linalg.svdvals", A)


@in_full_precision
def untransposed_svd(A: Tensor, some: bool, compute_uv: bool) -> UntransposedSVD:
    if compute_uv:
        U, S, Vh = singular_triples("svd", A, not some)
        return UntransposedSVD(U, S, Vh.mT)
    S, (*batch, m, n) = singular_values("svd", A), A.shape
    return UntransposedSVD(A.new_zeros(*batch, m, m), S, A.new_zeros(*batch, n, n))


def _refuse_driver(op: str, driver: str | None) -> None:
    if driver is not None:
        raise RuntimeError(f"{op}: driver={driver!r} chooses among CUDA's methods; leave it out")


def singular_triples(op: str, A: Tensor, full: bool = False) -> SVD:
    a = matrices(op, A)
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    shapes = [(m, m), (k,), (n, n)] if full else [(m, k), (k,), (k, n)]
    results = [*((shape, a.dtype) for shape in shapes), INFO]
    found = lapack("svd", a.shape[:-2], [a], results, full, failure=op + UNDECOMPOSED)[:3]
    return SVD(*record_multi("svd", found, [A], _svd_rule, Result(0), Result(1), Result(2)))


def singular_values(op: str, A: Tensor) -> Tensor:
    if will_differentiate(A):
        return singular_triples(op, A).S
    a = matrices(op, A)
    results = [((min(a.shape[-2:]),), a.dtype), INFO]
    return wrap(lapack("svdvals", a.shape[:-2], [a], results, failure=op + UNDECOMPOSED)[0])


def _svd_rule(grads: Grads, needs: Sequence[bool], U: Tensor, S: Tensor, Vh: Tensor) -> Grads:
    """As in PyTorch, the vectors that `full_matrices` adds pass on no gradient."""
    (of_U, of_S, of_Vh), k = grads, S.shape[-1]
    U, Vh = U[..., :k], Vh[..., :k, :]
    terms = [] if of_S is None else [U * of_S.unsqueeze(-2) @ Vh]
    if of_U is not None:
        terms.append(_through_vectors(of_U[..., :k], U, S) @ Vh)
    if of_Vh is not None:
        terms.append(U @ _through_vectors(of_Vh[..., :k, :].mT, Vh.mT, S).mT)
    return [sum(terms[1:], terms[0])]


def _through_vectors(grad: Tensor, U: Tensor, S: Tensor) -> Tensor:
    """What the left singular vectors add to the gradient of ``A @ V``."""
    inner, row = U.mT @ grad, S.unsqueeze(-2)
    # Dividing by the difference and then by the sum, the squares can neither cancel nor overflow.
    sums = row + S.unsqueeze(-1) + eye(S.shape[-1], dtype=S.dtype)
    within = U @ (_skew(inner) / _gaps(S) * (row / sums))
    return within if U.shape[-2] == U.shape[-1] else within + (grad - U @ inner) / row


@in_full_precision
def qr(A: Tensor, mode: str = "reduced") -> QR:
    """The factors of ``Q @ R``. Q is square if `mode` is "complete", and empty if it is "r"."""
    a = matrices("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    m, n = a.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    skips_Q = mode == "r" and not will_differentiate(A)
    results = [((m, 0 if skips_Q else k), a.dtype), ((k, n), a.dtype)]
    found = lapack("qr", a.shape[:-2], [a], results, mode == "complete")
    Q, R = record_multi("qr", found, [A], _qr_rule, Result(0), Result(1))
    return QR(A.new_empty(0) if mode == "r" else Q, R)


def _qr_rule(grads: Grads, needs: Sequence[bool], Q: Tensor, R: Tensor) -> Grads:
    (of_Q, of_R), (k, n) = grads, R.shape[-2:]
    if k > n:
        raise RuntimeError(
            f"linalg.qr: with mode='complete', the factors of a {k} by {n} matrix are not unique "
            "and so not differentiable; use mode='reduced'"
        )
    of_Q = Q.new_zeros(Q.shape) if of_Q is None else of_Q
    of_R = R.new_zeros(R.shape) if of_R is None else of_R
    if k == n:
        return [_qr_gradient(of_Q, of_R, Q, R)]
    # The first k columns of a wide matrix decide Q. The others are Q times the rest of R.
    of_rest = of_R[..., k:]
    of_Q = of_Q + Q @ (R[..., k:] @ of_rest.mT)
    return [cat([_qr_gradient(of_Q, of_R[..., :k], Q, R[..., :k]), Q @ of_rest], -1)]


def _qr_gradient(of_Q: Tensor, of_R: Tensor, Q: Tensor, R: Tensor) -> Tensor:
    inner = of_R @ R.mT - Q.mT @ of_Q
    return substitute(R, (of_Q + Q @ (inner.triu() + inner.triu(1).mT)).mT, True).mT
