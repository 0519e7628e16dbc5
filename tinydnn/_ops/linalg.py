"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import record
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.precision import lowered, widened
from tinydnn._ops.reduction import sum

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _product(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> Tensor:
    """The batched product of `a` and `b`, each transposed first if its flag says so."""
    left, right = a._array, b._array
    return record(
        "matmul",
        _core.matmul(left, right, flip_a, flip_b),
        (a, _left_gradient, b, flip_a, flip_b, left.strides[-1] > 1),
        (b, _right_gradient, a, flip_a, flip_b, right.strides[-1] > 1),
    )


# The gradient of a transposed view is transposed too, so that its base gets one that needs no copy.
def _left_gradient(grad: Tensor, b: Tensor, flip_a: bool, flip_b: bool, is_view: bool) -> Tensor:
    if is_view:
        return _left_gradient(grad, b, not flip_a, flip_b, False).transpose(-1, -2)
    return _product(b, grad, flip_b, True) if flip_a else _product(grad, b, False, not flip_b)


def _right_gradient(grad: Tensor, a: Tensor, flip_a: bool, flip_b: bool, is_view: bool) -> Tensor:
    if is_view:
        return _right_gradient(grad, a, flip_a, not flip_b, False).transpose(-1, -2)
    return _product(grad, a, True, flip_a) if flip_b else _product(a, grad, not flip_a, False)


def _as_rows(input: Tensor) -> Tensor:
    shape = input._array.shape
    return input if len(shape) == 2 else input.reshape(math.prod(shape[:-1]), shape[-1])


@replayed
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """``input @ other``. Leading dims are a batch and broadcast; a vector is a row or a column."""
    if mode.autocast:
        input, other = lowered(input), lowered(other)
    return _matmul(input, other)


def _matmul(input: Tensor, other: Tensor) -> Tensor:
    a, b = unwrap("matmul", input).shape, unwrap("matmul", other).shape
    if not a or not b or a[-1] != b[-2 if len(b) > 1 else 0]:
        raise RuntimeError(f"matmul: shapes {a} and {b} cannot be multiplied")
    if len(b) == 1:
        return _matmul(input, other.unsqueeze(1)).squeeze(-1)
    if len(a) == 1:
        return _product(input.unsqueeze(0), other).squeeze(-2)
    if len(b) == 2 and len(a) > 2:  # one large product, and no batch of gradients for `other`
        return _product(_as_rows(input), other).view(*a[:-1], b[1])
    return _product(input, other)


@replayed
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``input @ weight.T + bias``"""
    if mode.autocast:
        input, weight, bias = lowered(input), lowered(weight), lowered(bias)
    x, w = unwrap("linear", input), unwrap("linear", weight)
    b = None if bias is None else unwrap("linear", bias)
    if w.ndim == 1 or (b is not None and b.shape != w.shape[:1]):
        product = matmul(input, weight.t())
        return product if bias is None else product + bias
    return record(
        "linear",
        _core.linear(x, w, b),
        (input, _input_gradient, weight),
        (weight, _weight_gradient, input),
        (bias, _bias_gradient),
    )


def _input_gradient(grad: Tensor, weight: Tensor) -> Tensor:
    return _product(grad, weight) if grad._array.ndim == 2 else matmul(grad, weight)


def _weight_gradient(grad: Tensor, input: Tensor) -> Tensor:
    return _product(_as_rows(grad), _as_rows(input), True)


def _bias_gradient(grad: Tensor) -> Tensor:
    return sum(_as_rows(grad), 0)


def _with_ranks(op: str, a: Tensor, b: Tensor, *ranks: int) -> Tensor:
    first, second = unwrap(op, a).shape, unwrap(op, b).shape
    if (len(first), len(second)) != ranks or (op == "bmm" and first[0] != second[0]):
        raise RuntimeError(
            f"{op}: expected {ranks[0]} and {ranks[1]} dims that need no broadcasting, got shapes "
            f"{first} and {second}"
        )
    if mode.autocast and ranks[1] == 1:  # one pass over the operands does not repay their casts
        return _matmul(a, b) if a.dtype is b.dtype else _matmul(widened(a), widened(b))
    return matmul(a, b)


@replayed
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _with_ranks("mm", input, mat2, 2, 2)


@replayed
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    return _with_ranks("bmm", input, mat2, 3, 3)


@replayed
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """A matrix times a vector."""
    return _with_ranks("mv", input, vec, 2, 1)


@replayed
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    return _with_ranks("dot", input, tensor, 1, 1)


@replayed
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The outer product of two vectors."""
    if (unwrap("outer", input).ndim, unwrap("outer", vec2).ndim) != (1, 1):
        raise RuntimeError(
            f"outer: expected vectors, got {tuple(input.shape)}, {tuple(vec2.shape)}"
        )
    return input.unsqueeze(1) * vec2


@replayed
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """``beta * input + alpha * mat1 @ mat2``"""
    if mode.autocast:
        input = lowered(input)
    product = mm(mat1, mat2) if alpha == 1 else mm(mat1, mat2) * alpha
    return product.add(input, alpha=beta) if beta else product


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if unwrap("trace", input).ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, got shape {tuple(input.shape)}")
    return input.diagonal().sum()


@replayed
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    if mode.autocast:
        x1, x2 = widened(x1), widened(x2)
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)
