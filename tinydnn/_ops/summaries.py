"""Less common statistics: quantiles, modes, sums that skip NaN, running extremes, differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tinydnn import _core
from tinydnn._autograd.modes import mode as modes
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import RESULT, Tensor, record, wrap
from tinydnn._core import dtype as DType
from tinydnn._ops.along import take_along
from tinydnn._ops.arguments import Dims, axis_of, check_range, numpy_keywords, unwrap
from tinydnn._ops.compare import where
from tinydnn._ops.creation import arange, full
from tinydnn._ops.join import cat
from tinydnn._ops.ordering import bincount, searchsorted
from tinydnn._ops.precision import in_float16, through_float32, widened
from tinydnn._ops.reduction import ValuesIndices
from tinydnn._ops.statistics import precise, std, var
from tinydnn._types import finfo


@replayed
@numpy_keywords
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """``var`` and ``mean``."""
    spread = var(input, dim, unbiased, keepdim, correction=correction)
    return spread, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@replayed
@numpy_keywords
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """``std`` and ``mean``."""
    spread = std(input, dim, unbiased, keepdim, correction=correction)
    return spread, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@replayed
@numpy_keywords
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """``sum``, taking NaN as 0."""
    return where(input.isnan(), False, input).sum(dim, keepdim, dtype=dtype)


@replayed
@numpy_keywords
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of the elements that are not NaN."""
    x = precise("nanmean", input.to(dtype))
    return (nansum(x, dim, keepdim) / (x == x).sum(dim, keepdim)).to(dtype or input.dtype)


class MinMax(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor


@numpy_keywords
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinMax:
    """``amin`` and ``amax``."""
    return MinMax(input.amin(dim, keepdim), input.amax(dim, keepdim))


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """``norm(input - other, p)``"""
    return (input - other).norm(p)


@replayed
@numpy_keywords
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Shrink each slice along `dim` whose p-norm exceeds `maxnorm` to that norm."""
    array = unwrap("renorm", input)
    if array.ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError(
            f"renorm: expected at least 2 dims, p > 0 and maxnorm >= 0, got shape {array.shape}, "
            f"{p} and {maxnorm}"
        )
    x, axis = precise("renorm", input), axis_of("renorm", array, dim)
    norms = x.norm(p, [each for each in range(array.ndim) if each != axis], True)
    return (x * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)).to(input.dtype)


def _chosen(op: str, input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> ValuesIndices:
    found = take_along(input, op, dim, indices), indices
    return ValuesIndices(*(found if keepdim else (each.squeeze(dim) for each in found)))


@replayed
@numpy_keywords
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesIndices:
    """The kth smallest value along `dim`, counting from 1, and its index."""
    if not unwrap("kthvalue", input).ndim:
        return kthvalue(input.view(1), k, dim)
    if not 1 <= k <= (size := input.size(dim)):
        raise RuntimeError(f"kthvalue: k is {k}, but dim {dim} has {size} elements")
    largest = 2 * k > size
    order = _core.argsort(input._array, dim, size + 1 - k if largest else k, largest)
    return _chosen("kthvalue", input, dim, wrap(order).narrow(dim, -1, 1).contiguous(), keepdim)


@replayed
@numpy_keywords
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesIndices:
    """The smallest of the most frequent values along `dim`, and its last index."""
    if not unwrap("mode", input).ndim:
        return mode(input.view(1), dim)
    values, order = input.detach().movedim(dim, -1).sort()
    seen = arange(values.size(-1)) - searchsorted(values, values)  # equals before each
    last = where(values.isnan(), 0, seen).argmax(-1, True)
    return _chosen("mode", input, dim, order.gather(-1, last).movedim(-1, dim), keepdim)


_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda ranks: ranks,
    "lower": lambda ranks: ranks.floor(),
    "higher": lambda ranks: ranks.ceil(),
    "nearest": lambda ranks: ranks.round(),
    "midpoint": lambda ranks: (ranks.floor() + ranks.ceil()) / 2,
}


@replayed
@numpy_keywords
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value below which the fraction `q` of the elements lie. A vector `q` adds a first dim."""
    input = widened(input) if modes.autocast else input
    x = precise("quantile", input)
    fractions = q if isinstance(q, Tensor) else full((), q, dtype=x.dtype)
    if interpolation not in _ROUNDINGS or fractions.ndim > 1 or not x.numel():
        raise RuntimeError(
            f"quantile: expected some elements, a number or a vector as q, and one of "
            f"{list(_ROUNDINGS)}; got shapes {tuple(x.shape)} and {tuple(fractions.shape)}, and "
            f"{interpolation!r}"
        )
    check_range(fractions, 0, 1, "quantile: q must be between 0 and 1, got {}")
    whole = dim is None or not x.ndim
    rows = (x.reshape(-1) if dim is None or whole else x.movedim(dim, -1)).sort().values
    last = rows.size(-1) - 1
    ranks = fractions.to(x.dtype if last < 2**24 else DType.float64).reshape(-1) * last
    ranks = where(rows[..., -1:].isnan(), last, _ROUNDINGS[interpolation](ranks))  # NaN sorts last
    result = rows.gather(-1, ranks.long())
    if interpolation in ("linear", "midpoint"):
        above = rows.gather(-1, ranks.ceil().long())
        result = result.lerp(above, (ranks - ranks.detach().floor()).to(x.dtype))
    kept = [1 if whole or axis == (dim or 0) % x.ndim else n for axis, n in enumerate(x.shape)]
    shape = (*fractions.shape, *(kept if keepdim else rows.shape[:-1]))
    return result.movedim(-1, 0).reshape(shape).to(input.dtype)


def _scan(combine: Callable[..., _core.Array], input: Tensor, dim: int) -> Tensor:
    """The running result of an associative kernel, by doubling the distance that it spans."""
    result, size, span = _core.copy(input._array, input.dtype), input.size(dim), 1
    dim, spare = dim % input.ndim, _core.empty_like(result, input.dtype)
    while span < size:
        earlier, later = (result.slice(dim, start, size - span, 1) for start in (0, span))
        combine(earlier, later, spare.slice(dim, span, size - span, 1))
        _core.copy_into(spare.slice(dim, 0, span, 1), result.slice(dim, 0, span, 1))
        result, spare, span = spare, result, 2 * span
    return wrap(result)


def _running(
    op: str, combine: Callable[..., _core.Array], input: Tensor, dim: int
) -> ValuesIndices:
    if not unwrap(op, input).ndim:
        return ValuesIndices(*(each.view(()) for each in _running(op, combine, input.view(1), dim)))
    is_record = (input == _scan(combine, input, dim)) | input.isnan()
    places = arange(input.size(dim)).view(-1, *[1] * (input.ndim - 1 - dim % input.ndim))
    indices = _scan(_core.maximum, where(is_record, places, 0), dim).contiguous()
    return _chosen(op, input, dim, indices, True)


@replayed
@numpy_keywords
def cummax(input: Tensor, dim: int) -> ValuesIndices:
    """The running maximum along `dim`, and the last index at which it occurred."""
    return _running("cummax", _core.maximum, input, dim)


@replayed
@numpy_keywords
def cummin(input: Tensor, dim: int) -> ValuesIndices:
    """The running minimum along `dim`, and the last index at which it occurred."""
    return _running("cummin", _core.minimum, input, dim)


@replayed
@numpy_keywords
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """``log(cumsum(exp(input)))``, without overflow."""
    x = precise("logcumsumexp", input)
    if not x.ndim:
        return input.clone()
    out = _scan(_core.logaddexp, x, dim).contiguous()._array
    return record("logcumsumexp", out, (x, _logcumsumexp_gradient, x, RESULT, dim)).to(input.dtype)


def _logcumsumexp_gradient(grad: Tensor, x: Tensor, y: Tensor, dim: int) -> Tensor:
    # later[i] = grad[i] + exp(y[i] - y[i + 1]) * later[i + 1], by doubling. No factor exceeds 1.
    size, later, span = x.size(dim), grad, 1
    y = y.clamp(finfo(y.dtype).min, finfo(y.dtype).max)  # two infinities would give NaN
    while span < size:
        count = size - span
        factors = (y.narrow(dim, 0, count) - y.narrow(dim, span, count)).exp()
        reached = later.narrow(dim, 0, count).addcmul(factors, later.narrow(dim, span, count))
        later, span = cat([reached, later.narrow(dim, count, span)], dim), 2 * span
    return later * (x - y).exp()


@replayed
@numpy_keywords
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times."""
    if n < 0 or not unwrap("diff", input).ndim:
        raise RuntimeError(f"diff: cannot take {n} differences of shape {tuple(input.shape)}")
    if n and (prepend is not None or append is not None):
        input = cat([each for each in (prepend, input, append) if each is not None], dim)
    for _ in range(steps := min(n, input.size(dim))):
        later, earlier = (input.narrow(dim, start, input.size(dim) - 1) for start in (1, 0))
        input = later != earlier if input.dtype is DType.bool else later - earlier
    return input if steps else input.clone()


@replayed
@numpy_keywords
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    """The area under straight lines through `y` along `dim`, at the points `x` or `dx` apart."""
    if in_float16(y, x):
        return through_float32(trapezoid, y, x, dx=dx, dim=dim)
    axis, count = axis_of("trapezoid", unwrap("trapezoid", y), dim), max(y.size(dim) - 1, 0)
    sums = y.narrow(axis, 0, count) + y.narrow(axis, y.size(dim) - count, count)
    if x is None:
        return sums.sum(axis) * (dx / 2)
    if x.ndim == 1 and len(x) != y.size(axis):
        raise RuntimeError(f"trapezoid: got {len(x)} points for {y.size(axis)} values")
    after = y.ndim - 1 - axis
    x = x.view(len(x), *[1] * after) if x.ndim == 1 else x
    return (sums * diff(x, dim=-1 - after)).sum(-1 - after) / 2


@replayed
def cov(input: Tensor, *, correction: int = 1) -> Tensor:
    """The covariance matrix of the variables in the rows."""
    array = unwrap("cov", input)
    if array.ndim > 2:
        raise RuntimeError(f"cov: expected at most 2 dims, got shape {array.shape}")
    if in_float16(input):
        return through_float32(cov, input, correction=correction)
    x = input if array.is_float else input.to(_core.default_float())
    x = x if array.ndim == 2 else x.reshape(1, -1)
    centred = x - x.mean(1, True).to(x.dtype)
    return (centred @ centred.T / max(x.size(1) - correction, 0)).squeeze()


@replayed
def corrcoef(input: Tensor) -> Tensor:
    """The correlation matrix of the variables in the rows."""
    if in_float16(input):
        return through_float32(corrcoef, input)
    matrix = cov(input)
    if not matrix.ndim:
        return matrix / matrix
    spreads = matrix.diagonal().sqrt()
    return (matrix / spreads.unsqueeze(1) / spreads).clamp(-1, 1)


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Count the elements in equal bins from `min` to `max`, or over all if those are equal."""
    x = precise("histc", input).detach().reshape(-1)
    if min == max and len(x):
        min, max = x.min().item(), x.max().item()
    if bins < 1 or not -math.inf < min <= max < math.inf:
        raise RuntimeError(f"histc: cannot make {bins} bins from {min} to {max}")
    min, max = (min - 1, max + 1) if min == max else (min, max)
    places = ((x - min) * bins / (max - min)).clamp_(max=bins - 1)
    places = where((x >= min) & (x <= max), places, bins).long()
    return bincount(places, minlength=bins + 1)[:bins].to(input.dtype)
