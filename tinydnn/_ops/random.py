"""Random tensors."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import wrap
from tinydnn._core import Array, Distribution
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import check_range, layout_keywords, unwrap
from tinydnn._ops.creation import empty_like
from tinydnn._ops.formats import preserves
from tinydnn._ops.from_data import converted, leaf
from tinydnn._ops.generators import Generator, default_generator
from tinydnn._ops.write import copy_
from tinydnn._types import HALVES, Device, as_dtype, finfo, iinfo, sizes
from tinydnn._types import memory_format as MemoryFormat

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def draw(
    generator: Generator | None,
    distribution: Distribution,
    shape: Sequence[int],
    dtype: DType | None = None,
    bound: int = 0,
) -> Array:
    generator = generator or default_generator
    if not isinstance(generator, Generator):
        raise TypeError(f"random: expected a Generator, got {type(generator).__name__}")
    return _core.random(generator._state, distribution, shape, as_dtype(dtype), bound)


def _check_largest(op: str, largest: int, dtype: DType | None) -> None:
    if dtype in (DType.uint8, DType.int8, DType.int16, DType.int32) and largest > iinfo(dtype).max:
        raise RuntimeError(f"{op}: {largest} does not fit in {dtype.name}")


@replayed
def rand(
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform random numbers in [0, 1)."""
    array = draw(generator, Distribution.uniform, sizes("rand", shape, size), dtype)
    return leaf(array, device, requires_grad)


@replayed
def randn(
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal random numbers with mean 0 and variance 1."""
    array = draw(generator, Distribution.normal, sizes("randn", shape, size), dtype)
    return leaf(array, device, requires_grad)


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Random integers in [low, high): ``randint(high, size)`` or ``randint(low, high, size)``."""
    if isinstance(high, Sequence):
        high, size = None, high
    if size is None:
        raise TypeError("randint: size is missing; it must be a tuple, such as (3,)")
    low, high = (0, int(low)) if high is None else (int(low), int(high))
    _check_largest("randint", high - 1, dtype)
    if not 0 < high - low < 2**63:
        raise RuntimeError(f"randint: cannot draw from low {low} up to high {high}")
    array = draw(generator, Distribution.integer, size, bound=high - low)
    if low:
        _core.add(array, low, array)
    return leaf(converted(array, as_dtype(dtype, DType.int64)), device, requires_grad)


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers 0 to n - 1 in random order."""
    _check_largest("randperm", n - 1, dtype)
    array = draw(generator, Distribution.permutation, (n,))
    return leaf(converted(array, as_dtype(dtype, DType.int64)), device, requires_grad)


def _laid_out_like(input: Tensor, drawn: Tensor, wanted: MemoryFormat | None) -> Tensor:
    """The numbers are drawn in row-major order, so a seed gives the same ones in every format."""
    if preserves(wanted) and input._array.is_contiguous():
        return drawn
    result = empty_like(
        input, dtype=drawn.dtype, requires_grad=drawn.requires_grad, memory_format=wanted
    )
    _core.copy_into(result._array, drawn._array)
    return result


@replayed
@layout_keywords
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """``rand`` with the shape, memory order and dtype of `input`."""
    array = unwrap("rand_like", input)
    dtype = as_dtype(dtype, array.dtype)
    drawn = rand(
        array.shape, generator=generator, dtype=dtype, device=device, requires_grad=requires_grad
    )
    return _laid_out_like(input, drawn, memory_format)


@replayed
@layout_keywords
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """``randn`` with the shape, memory order and dtype of `input`."""
    array = unwrap("randn_like", input)
    dtype = as_dtype(dtype, array.dtype)
    drawn = randn(
        array.shape, generator=generator, dtype=dtype, device=device, requires_grad=requires_grad
    )
    return _laid_out_like(input, drawn, memory_format)


@replayed
@layout_keywords
def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """``randint`` with the shape, memory order and dtype of `input`."""
    array = unwrap("randint_like", input)
    dtype = as_dtype(dtype, array.dtype)
    drawn = randint(
        low,
        high,
        array.shape,
        generator=generator,
        dtype=dtype,
        device=device,
        requires_grad=requires_grad,
    )
    return _laid_out_like(input, drawn, memory_format)


def _refill(
    input: Tensor, generator: Generator | None, kind: Distribution, shift: float, scale: float
) -> Tensor:
    precise = DType.float32 if input.dtype in HALVES else input.dtype
    values = draw(generator, kind, input.shape, precise)
    return copy_(input, wrap(_core.add_product(float(shift), values, float(scale), values)))


def uniform_(
    input: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with uniform random numbers from `a` to `b`."""
    if a > b:
        raise RuntimeError(f"uniform_: the lower bound {a} exceeds the upper bound {b}")
    return _refill(input, generator, Distribution.uniform, a, float(b) - float(a))


def normal_(
    input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal random numbers."""
    if std < 0:
        raise RuntimeError(f"normal_: std must not be negative, got {std}")
    return _refill(input, generator, Distribution.normal, mean, std)


def random_(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    to: int | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with random integers in [low, high), below one bound, or as the dtype allows."""
    high = high if to is None else to
    if low is None and high is None:
        kind = input.dtype
        if kind.is_floating_point:
            high = int(2 / finfo(kind).eps) + 1
        else:
            high = 2 if kind is DType.bool else min(iinfo(kind).max + 1, 2**63 - 1)
    low = low or 0
    return copy_(input, randint(low, high, input.shape, generator=generator))


def normal(
    mean: Tensor | float,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal random numbers. `mean` and `std` are tensors, or numbers beside a `size`."""
    check_range(wrap(_core.mul(std, 1)), 0, math.inf, "normal: std must not be negative, got {}")
    model = _core.add(mean, std)
    dtype = dtype or (model.dtype if model.is_float else None)
    noise = draw(generator, Distribution.normal, model.shape if size is None else size, dtype)
    return leaf(_core.add_product(mean, noise, std, noise), device, requires_grad)


def bernoulli(
    input: Tensor, p: Tensor | float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """1 with the probability in each element, or with `p` if that is given; else 0."""
    array, chance = unwrap("bernoulli", input), input if p is None else p
    message = "bernoulli: probabilities must be between 0 and 1, got {}"
    check_range(wrap(_core.mul(chance, 1)), 0, 1, message)
    uniform = draw(generator, Distribution.uniform, array.shape, DType.float64)
    return wrap(converted(_core.lt(uniform, chance), array.dtype))


def bernoulli_(
    input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Fill with 1 with probability `p`, else with 0."""
    return copy_(input, bernoulli(input, p, generator=generator))


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw indices from each row of weights, which need not sum to 1."""
    shape = unwrap("multinomial", input).shape
    if len(shape) not in (1, 2) or not shape[-1] or not input._array.is_float:
        raise RuntimeError(f"multinomial: expected rows of float weights, got shape {shape}")
    if num_samples < 1 or (num_samples > shape[-1] and not replacement):
        raise RuntimeError(f"multinomial: cannot draw {num_samples} of {shape[-1]} indices")
    weights = input.detach().double()
    ends = weights.cumsum(-1)
    totals = ends.narrow(-1, -1, 1)
    message = "multinomial: weights must be finite, not negative, and not all zero"
    check_range(weights, 0, math.inf, message)
    check_range(totals, math.ulp(0), sys.float_info.max, message)
    if replacement or num_samples == 1:
        points = rand(*shape[:-1], num_samples, generator=generator, dtype=DType.float64) * totals
        return wrap(_core.searchsorted(ends._array, points._array, True))
    # Each index waits an exponential time at its own rate; the first to finish are the draw.
    waits = -(1 - rand(shape, generator=generator, dtype=DType.float64)).log() / weights
    return waits.topk(num_samples, largest=False).indices
