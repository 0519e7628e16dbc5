"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import record
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.precision import in_float16, lowered, through_float32, widened
from tinydnn._ops.reduction import sum

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

_Shape = tuple[int, ...]


def _product(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> Tensor:
    """The batched product of `a` and `b`, each transposed first if its flag says so."""
    left, right = a._array, b._array
    return record(
        "matmul",
        _core.matmul(left, right, flip_a, flip_b),
        (a, _left_gradient, b, flip_a, flip_b, left.strides[-1] > 1, left.shape[:-2]),
        (b, _right_gradient, a, flip_a, flip_b, right.strides[-1] > 1, right.shape[:-2]),
    )


# The gradient of a transposed view is transposed too, so that its base gets one that needs no copy.
def _left_gradient(
    grad: Tensor, b: Tensor, flip_a: bool, flip_b: bool, is_view: bool, batch: _Shape
) -> Tensor:
    if is_view:
        return _left_gradient(grad, b, not flip_a, flip_b, False, batch).transpose(-1, -2)
    if flip_a:
        return _product_for(batch, b, grad, flip_b, True)
    return _product_for(batch, grad, b, False, not flip_b)


def _right_gradient(
    grad: Tensor, a: Tensor, flip_a: bool, flip_b: bool, is_view: bool, batch: _Shape
) -> Tensor:
    if is_view:
        return _right_gradient(grad, a, flip_a, not flip_b, False, batch).transpose(-1, -2)
    if flip_b:
        return _product_for(batch, grad, a, True, flip_a)
    return _product_for(batch, a, grad, not flip_a, False)


def _product_for(batch: _Shape, a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) -> Tensor:
    """``_product`` as the gradient of an operand whose batch dims are `batch`.

    If that was broadcast, the tape sums a batch of products. Where those would take more memory
    than copies of `a` and `b`, the batch joins the inner dim of one product instead.
    """
    left, right = a._array.shape, b._array.shape
    if left[:-2] == right[:-2] == batch:
        if (1, 1) in (left[-2:], right[-2:]):  # of a dot product
            return (a.mT if flip_a else a) * (b.mT if flip_b else b)
        return _product(a, b, flip_a, flip_b)
    rank = max(len(left), len(right))
    left, right, own = ((1,) * (rank - len(s)) + s for s in (left, right, (*batch, 0, 0)))
    summed = [i for i in range(rank - 2) if own[i] == 1 and left[i] != 1 != right[i]]
    (rows, inner), columns = left[-2:][:: -1 if flip_a else 1], right[-2 if flip_b else -1]
    if not summed or rows * columns <= inner * (rows + columns):
        return _product(a, b, flip_a, flip_b)

    def deep(x: Tensor, shape: _Shape, flip: bool) -> Tensor:
        """With all that is summed over in the second dim from the end."""
        x = x.view(shape).mT if flip else x.view(shape)
        kept = [i for i in range(rank - 2) if i not in summed]
        return x.permute(*kept, *summed, -2, -1).flatten(len(kept), -2)

    return _product(deep(a, left, not flip_a), deep(b, right, flip_b), True).view(
        *batch, rows, columns
    )


def _as_rows(input: Tensor) -> Tensor:
    shape = input._array.shape
    return input if len(shape) == 2 else input.reshape(math.prod(shape[:-1]), shape[-1])


@replayed
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """``input @ other``. Leading dims are a batch and broadcast; a vector is a row or a column."""
    if mode.autocast and not (_is_sparse(input) or _is_sparse(other)):
        input, other = lowered(input), lowered(other)
    return _matmul(input, other)


def _is_sparse(value: object) -> bool:
    return getattr(value, "is_sparse", False)


def _shape_of(op: str, value: Tensor) -> _Shape:
    """It does not make the array of a sparse tensor."""
    return tuple(value.shape) if _is_sparse(value) else unwrap(op, value).shape


def _matmul(input: Tensor, other: Tensor) -> Tensor:
    a, b = _shape_of("matmul", input), _shape_of("matmul", other)
    if not a or not b or a[-1] != b[-2 if len(b) > 1 else 0]:
        raise RuntimeError(f"matmul: shapes {a} and {b} cannot be multiplied")
    if input.is_sparse:
        return input._sparse_product(other, True)
    if other.is_sparse:
        return other._sparse_product(input, False)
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
    if _is_sparse(input) or _is_sparse(weight):
        product = matmul(input, weight.t())
        return product if bias is None else product + bias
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
    first, second = _shape_of(op, a), _shape_of(op, b)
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
    elif alpha != 1 and in_float16(input, mat1, mat2):
        return through_float32(addmm, input, mat1, mat2, beta=beta, alpha=alpha)
    product = mm(mat1, mat2) if alpha == 1 else mm(mat1, mat2) * alpha
    return product.add(input, alpha=beta) if beta else product


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if unwrap("trace", input).ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, got shape {tuple(input.shape)}")
    return input.diagonal().sum()
