"""Norms of matrices, and condition numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._autograd.tape import Tensor
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import axis_of, dim_list, numpy_keywords
from tinydnn._ops.compare import where
from tinydnn._ops.matrices.decompositions import singular_values
from tinydnn._ops.matrices.operands import in_full_precision, matrices
from tinydnn._ops.matrices.square import invert
from tinydnn._types import HALVES

_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _check_order(op: str, ord: float | str) -> None:
    if ord not in _ORDERS:
        raise RuntimeError(
            f"{op}: a matrix norm's order must be one of {_ORDERS}, got {ord!r}; for a norm of the "
            "elements, use linalg.vector_norm"
        )


@numpy_keywords
@in_full_precision
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A norm of the matrices in two dims.

    "nuc" is the sum of the singular values, and 2 the largest. 1 is the largest sum of a column's
    absolute values, and inf of a row's. A negative order takes the smallest instead.
    """
    return norm_of_matrices("linalg.matrix_norm", input, ord, dim, keepdim, dtype)


@in_full_precision
def norm_of_matrices(
    op: str, A: Tensor, ord: float | str, dim: Sequence[int], keepdim: bool, dtype: DType | None
) -> Tensor:
    array = matrices(op, A, any_dtype=True)
    _check_order(op, ord)
    dims = [axis_of(op, array, each) for each in dim_list(op, dim)]
    if len(dims) != 2 or dims[0] == dims[1]:
        raise RuntimeError(f"{op}: a matrix norm takes two different dims, got {dim}")
    A = A if dtype is None else A.to(dtype)
    if not A.is_floating_point():
        raise RuntimeError(
            f"{op}: expected a floating-point tensor, got {A.dtype.name}; convert it with float()"
        )
    if ord == "fro":
        return A.norm(2, dims, keepdim)
    moved = A.movedim(dims, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = singular_values(op, moved)
    else:
        moved = moved.float() if A.dtype in HALVES else moved
        sizes = moved.abs().sum(-2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[-1]):
        result = sizes.sum(-1)
    else:
        result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    result = result.to(A.dtype)
    return result.unsqueeze(min(dims)).unsqueeze(max(dims)) if keepdim else result


@in_full_precision
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number: the matrix norm of order `p`, by default 2, times the inverse's."""
    op, order = "linalg.cond", 2 if p is None else p
    _check_order(op, order)
    shape = matrices(op, input, square=order not in (2, -2)).shape
    if 0 in shape[-2:]:
        return input.new_zeros(shape[:-2])
    if order in (2, -2):
        S = singular_values(op, input)
        return S[..., 0] / S[..., -1] if order == 2 else S[..., -1] / S[..., 0]
    if order == "nuc":
        S = singular_values(op, input)
        return where(S[..., -1] == 0, math.inf, S.sum(-1) * S.reciprocal().sum(-1))
    inverse, info = invert(op, input, False)
    return where(info > 0, math.inf, matrix_norm(input, order) * matrix_norm(inverse, order))
