"""Reductions beyond sums and extremes, and running totals."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import record, wrap
from tinydnn._core import Array
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import Dims, axis_of, dim_list, numpy_keywords, python_scalar, unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.join import cat
from tinydnn._ops.precision import widened
from tinydnn._ops.reduction import extreme, kept_shape
from tinydnn._types import HALVES

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

Axes = tuple[int, ...]


def precise(op: str, input: Tensor) -> Tensor:
    """A float tensor in at least float32, for an op that takes several steps."""
    array = unwrap(op, input)
    if not array.is_float:
        raise RuntimeError(f"{op}: expected a floating-point tensor, got {array.dtype.name}")
    return input.float() if array.dtype in HALVES else input


def _rounded(result: Tensor, input: Tensor) -> Tensor:
    """Undo ``precise``, except under autocast, whose reductions give float32."""
    return result if mode.autocast else result.to(input.dtype)


def _exact_mean(x: Array, dims: Axes) -> Array:
    """It is measured from the first element, so equal elements have no variance at all."""
    if not x.numel or not x.ndim:
        return _core.sum(x, dims, True, True)
    first = x
    for dim in dims or range(x.ndim):
        first = first.slice(axis_of("var", x, dim), 0, 1, 1)
    return _core.add(first, _core.mean_deviation(x, first, dims))


def _squared_deviations(x: Tensor, dims: Axes, keepdim: bool) -> Tensor:
    mean = _exact_mean(x._array, dims)
    out = _core.sum_of_distances(x._array, mean, dims, bool(keepdim), True)
    return record("var", out, (x, _deviations_gradient, x, wrap(mean), dims))


def _deviations_gradient(grad: Tensor, x: Tensor, mean: Tensor, dims: Axes) -> Tensor:
    factor = 2 * grad.view(mean.shape)
    if mode.enabled:  # the saved mean is not on the tape
        return (x - x.mean(dims, True)) * factor
    return (x - mean).mul_(factor)


def sum_of_powers(x: Tensor, p: float, dims: Axes, keepdim: bool, op: str = "norm") -> Tensor:
    """The sum of ``abs(x) ** p``."""
    if p not in (1, 2):
        out = x.detach().abs().pow_(p).sum(dims, keepdim)._array
    else:
        out = _core.sum_of_distances(x._array, None, dims, bool(keepdim), p == 2)
    return record(op, out, (x, _powers_gradient, x, p, dims))


def _powers_gradient(grad: Tensor, x: Tensor, p: float, dims: Axes) -> Tensor:
    factor = grad.view(kept_shape(x.shape, dims))
    if p in (1, 2):
        return x * (2 * factor) if p == 2 else x.sign() * factor
    sizes = x.abs() if p > 1 else where(x == 0, 1, x.abs())  # as in PyTorch, zeros get no gradient
    if mode.enabled:
        return sizes ** (p - 1) * x.sign() * (p * factor)
    return sizes.pow_(p - 1).mul_(x.sign()).mul_(p * factor)


@replayed
@numpy_keywords
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance. It divides by n - `correction`, which is 1 unless `unbiased` is off."""
    if isinstance(dim, bool):  # var(input, unbiased)
        return var(input, None, dim, keepdim, correction=correction)
    x = precise("var", input)
    squares = _squared_deviations(x, tuple(dim_list("var", dim)), keepdim)
    freedom = x.numel() // max(squares.numel(), 1) - (
        unbiased if correction is None else python_scalar(correction)
    )
    return _rounded(squares / max(freedom, 0), input)


def _root(squares: Tensor, p: float = 2) -> Tensor:
    """``squares ** (1 / p)``, with a gradient of 0 at 0, not infinity."""
    is_zero = squares == 0
    return where(is_zero, 0 if p > 0 else math.inf, where(is_zero, 1, squares) ** (1 / p))


@replayed
@numpy_keywords
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of ``var``."""
    variance = var(precise("std", input), dim, unbiased, keepdim, correction=correction)
    return _rounded(_root(variance), input)


@replayed
@numpy_keywords
def norm(
    input: Tensor,
    p: float | str | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """The vector p-norm over `dim`, or over everything. "fro" is 2, and "nuc" is for matrices."""
    if dtype is not None:
        return norm(input.to(dtype), p, dim, keepdim).to(dtype)
    if p == "nuc":
        from tinydnn._ops.matrices.norms import norm_of_matrices  # loaded on first use

        pair = dim_list("norm", dim) or range(unwrap("norm", input).ndim)
        return norm_of_matrices("norm", input, "nuc", tuple(pair), keepdim, None)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', got {p!r}")
    order, x = 2 if p is None or isinstance(p, str) else p, precise("norm", input.to_dense())
    order, dims = python_scalar(order), tuple(dim_list("norm", dim))
    if math.isinf(order):
        result = extreme("max" if order > 0 else "min", x.abs(), dims, keepdim)
    elif order == 0:
        result = (x != 0).to(x.dtype).sum(dims, keepdim)
    else:
        total = sum_of_powers(x, order, dims, keepdim)
        result = total if order == 1 else _root(total, order)
    return _rounded(result, input)


@replayed
@numpy_keywords
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """``log(sum(exp(x)))``, without overflow."""
    floats = input if unwrap("logsumexp", input).is_float else input.to(_core.default_float())
    x = precise("logsumexp", floats)
    top = x.detach().amax(dim, True) if x.numel() else x.new_zeros(())
    top = where(top.isinf(), 0, top)
    total = (x - top).exp().sum(dim, keepdim).log()
    return _rounded(total + (top.view(total.shape) if x.numel() else top), floats)


@replayed
@numpy_keywords
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    return count_nonzero(input, dim, keepdim) > 0


@replayed
@numpy_keywords
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return count_nonzero(input == 0, dim, keepdim) == 0


@numpy_keywords
def count_nonzero(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """How many elements are not zero."""
    return input.bool().sum(dim, keepdim)


def _running_sum(input: Tensor, dim: int, reverse: bool) -> Tensor:
    out = _core.cumulate(unwrap("cumsum", input), dim, False, reverse)
    return record("cumsum", out, (input, _running_sum, dim, not reverse))


@replayed
@numpy_keywords
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running sum along `dim`."""
    input = input if dtype is None else input.to(dtype)
    input = widened(input) if mode.autocast else input
    return _running_sum(input, dim, False).to(dtype)


def _product_before(x: Tensor, dim: int) -> Tensor:
    """For each element, the product of those before it."""
    size = x.size(dim)
    return cumprod(cat([x.narrow(dim, 0, 1).detach() ** 0, x.narrow(dim, 0, size - 1)], dim), dim)


def _cumprod_gradient(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    if not x.ndim or not x.numel():
        return grad
    if not mode.enabled:
        return wrap(_core.product_gradient(grad._array, x._array, dim))
    # later[i] = grad[i] + x[i + 1] * later[i + 1], solved by doubling. It never divides, so zeros
    # in x are no special case.
    size, later, factors, span = x.size(dim), grad, x.roll(-1, dim), 1
    while span < size:
        count = size - span
        reached = factors.narrow(dim, 0, count) * later.narrow(dim, span, count)
        later = cat([later.narrow(dim, 0, count) + reached, later.narrow(dim, count, span)], dim)
        factors, span = factors * factors.roll(-span, dim), 2 * span
    return _product_before(x, dim) * later


@replayed
@numpy_keywords
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running product along `dim`."""
    if dtype is not None:
        return cumprod(input.to(dtype), dim).to(dtype)
    input = widened(input) if mode.autocast else input
    out = _core.cumulate(unwrap("cumprod", input), dim, True, False)
    return record("cumprod", out, (input, _cumprod_gradient, input, dim))


def _prod_gradient(grad: Tensor, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if x.numel() <= 1:
        return grad.view(x.shape) if x.numel() else x.new_zeros(x.shape)
    if dim is None:
        return _prod_gradient(grad.view(()), x.reshape(-1), 0, False).view(x.shape)
    grad = grad if keepdim else grad.unsqueeze(dim)
    if not mode.enabled:
        return wrap(_core.product_gradient(grad._array, x._array, dim))
    return grad * (_product_before(x, dim) * _product_before(x.flip(dim), dim).flip(dim))


@replayed
@numpy_keywords
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product over `dim`, or over everything."""
    if dtype is not None:
        return prod(input.to(dtype), dim, keepdim).to(dtype)
    input = widened(input) if mode.autocast else input
    out = _core.prod(unwrap("prod", input), dim_list("prod", dim), bool(keepdim))
    return record("prod", out, (input, _prod_gradient, input, dim, keepdim))
