"""Products of many matrices: powers, the exponential, and chains."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from tinydnn._autograd.tape import Tensor, record
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import eye, zeros_like
from tinydnn._ops.elementary import zero_gradient
from tinydnn._ops.join import cat
from tinydnn._ops.matrices.lapack import lapack
from tinydnn._ops.matrices.operands import in_full_precision, matrices, stored
from tinydnn._ops.matrices.square import invert
from tinydnn._types import HALVES


@in_full_precision
def matrix_exp(input: Tensor) -> Tensor:
    """The sum of ``matrix_power(input, k) / k!`` over all k."""
    if unwrap("linalg.matrix_exp", input).dtype in HALVES:
        return matrix_exp(input.float()).to(input.dtype)
    a = matrices("linalg.matrix_exp", input, square=True)
    (result,) = lapack("matrix_exp", a.shape[:-2], [a], [(a.shape[-2:], a.dtype)])
    return record("matrix_exp", result, (input, _exp_gradient, input))


def _exp_gradient(grad: Tensor, A: Tensor) -> Tensor:
    """The upper right block of the exponential of [[A.mT, grad], [0, A.mT]]."""
    size = A.shape[-1]
    if not size:
        return grad
    # A large gradient would add squarings, and with them rounding errors.
    scale = grad.detach().abs().sum((-2, -1), True).clamp_min(1)
    blocks = cat([cat([A.mT, grad / scale], -1), cat([zeros_like(A), A.mT], -1)], -2)
    return matrix_exp(blocks)[..., :size, size:] * scale


def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """A square matrix to the power `n`. A negative `n` gives a power of its inverse."""
    op, n = "linalg.matrix_power", operator.index(n)
    shape = matrices(op, input, square=True, any_dtype=True).shape
    if out is not None:
        stored(op, out, matrix_power(input, n))
        return out
    if n == 0:
        identity = eye(shape[-1], dtype=input.dtype).expand(shape).contiguous()
        return record("matrix_power", identity._array, (input, zero_gradient))
    if n == 1:
        return input.clone()
    result = base = input if n > 0 else in_full_precision(invert)(op, input, True).inverse
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    op = "linalg.multi_dot"
    if out is not None:
        stored(op, out, multi_dot(tensors))
        return out
    shapes = [unwrap(op, each).shape for each in tensors]
    if len(shapes) < 2:
        raise RuntimeError(f"{op}: expected at least 2 tensors, got {len(shapes)}")
    first, *middle, last = shapes
    chain = [(1,) * (len(first) == 1) + first, *middle, last + (1,) * (len(last) == 1)]
    if any(len(shape) != 2 for shape in chain) or any(
        chain[i][1] != chain[i + 1][0] for i in range(len(chain) - 1)
    ):
        raise RuntimeError(
            f"{op}: shapes {shapes} cannot be multiplied; each must be a matrix with as many rows "
            "as the one before has columns, but the first and the last may be vectors"
        )

    return _product(
        tensors, _best_splits([chain[0][0], *(shape[1] for shape in chain)]), 0, len(chain)
    )


def _best_splits(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """Where to split each run (start, end) of matrices, of which the i-th has ``sizes[i]`` rows."""
    count = len(sizes) - 1
    costs, splits = {(i, i + 1): 0 for i in range(count)}, {}
    for length in range(2, count + 1):
        for start, end in enumerate(range(length, count + 1)):
            costs[start, end], splits[start, end] = min(
                (costs[start, i] + costs[i, end] + sizes[start] * sizes[i] * sizes[end], i)
                for i in range(start + 1, end)
            )
    return splits


def _product(
    tensors: Sequence[Tensor], splits: dict[tuple[int, int], int], start: int, end: int
) -> Tensor:
    if end == start + 1:
        return tensors[start]
    split = splits[start, end]
    return _product(tensors, splits, start, split) @ _product(tensors, splits, split, end)
