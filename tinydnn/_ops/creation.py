"""New tensors of a given size: empty, constant, or evenly spaced."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import layout_keywords, number, unwrap
from tinydnn._ops.formats import allocate, preserves
from tinydnn._ops.from_data import as_tensor, converted, leaf, tensor
from tinydnn._types import Device, Size, as_dtype, check_strided, integers, sizes
from tinydnn._types import layout as Layout
from tinydnn._types import memory_format as MemoryFormat


def empty(
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """An uninitialized tensor."""
    array = allocate("empty", sizes("empty", shape, size), as_dtype(dtype), memory_format)
    return leaf(array, device, requires_grad)


def full(
    size: Sequence[int],
    fill_value: float | Tensor,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    value = number("full", fill_value)
    array = _core.empty(integers("full", size), as_dtype(dtype, _core.result_type(value, value)))
    _core.fill(array, value)
    return leaf(array, device, requires_grad)


@replayed
def zeros(
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of zeros."""
    return full(
        sizes("zeros", shape, size), 0.0, dtype=dtype, device=device, requires_grad=requires_grad
    )


@replayed
def ones(
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of ones."""
    return full(
        sizes("ones", shape, size), 1.0, dtype=dtype, device=device, requires_grad=requires_grad
    )


@replayed
@layout_keywords
def empty_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """``empty`` with the shape, memory order and dtype of `input`."""
    array = unwrap("empty_like", input)
    dtype = as_dtype(dtype, array.dtype)
    if preserves(memory_format):
        return leaf(_core.empty_like(array, dtype), device, requires_grad)
    return leaf(allocate("empty_like", array.shape, dtype, memory_format), device, requires_grad)


@replayed
@layout_keywords
def full_like(
    input: Tensor,
    fill_value: float | Tensor,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """``full`` with the shape, memory order and dtype of `input`."""
    result = empty_like(
        input, dtype=dtype, device=device, requires_grad=requires_grad, memory_format=memory_format
    )
    _core.fill(result._array, number("full_like", fill_value))
    return result


@replayed
@layout_keywords
def zeros_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """``zeros`` with the shape, memory order and dtype of `input`."""
    return full_like(
        input,
        0,
        dtype=dtype,
        device=device,
        requires_grad=requires_grad,
        memory_format=memory_format,
    )


@replayed
@layout_keywords
def ones_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """``ones`` with the shape, memory order and dtype of `input`."""
    return full_like(
        input,
        1,
        dtype=dtype,
        device=device,
        requires_grad=requires_grad,
        memory_format=memory_format,
    )


def _ramp(start: float, step: float, count: int) -> Array:
    """start, start + step, ... in int64, or in float64 if either is a float."""
    positions = _core.iota(count)
    if isinstance(start + step, float):
        positions = _core.copy(positions, DType.float64)
    return _core.add_product(start, positions, step, positions)


@replayed
def arange(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """From `start` up to but not including `end`. One argument is the end."""
    bounds = (0, start, step) if end is None else (start, end, step)
    first, last, by = (number("arange", value) for value in bounds)
    # PyTorch truncates the three. It refuses a step below 1, for which we truncate each element.
    if dtype in (DType.int64, int) and math.isfinite(first + last + by) and int(by):
        first, last, by = int(first), int(last), int(by)
    if by == 0 or not math.isfinite(first + last + by) or (last - first) * by < 0:
        raise RuntimeError(f"arange: cannot go from {first} to {last} in steps of {by}")
    whole = isinstance(first + last + by, int)
    count = -((first - last) // by) if whole else math.ceil((last - first) / by)
    if count >= 2**60:
        raise RuntimeError(f"arange: {first} to {last} in steps of {by} is too many elements")
    dtype = as_dtype(dtype, DType.int64 if whole else _core.default_float())
    return leaf(converted(_ramp(first, by, int(count)), dtype), device, requires_grad)


def linspace(
    start: float | Tensor,
    end: float | Tensor,
    steps: int,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    first, last = float(number("linspace", start)), float(number("linspace", end))
    if steps < 0:
        raise RuntimeError(f"linspace: steps must not be negative, got {steps}")
    values = _ramp(first, (last - first) / max(steps - 1, 1), steps)
    if steps > 1:
        _core.fill(values.select(0, -1), last)
    return leaf(converted(values, as_dtype(dtype)), device, requires_grad)


def logspace(
    start: float | Tensor,
    end: float | Tensor,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the power of each value of ``linspace``."""
    values = base ** linspace(start, end, steps, dtype=DType.float64)
    return leaf(converted(values._array, as_dtype(dtype)), device, requires_grad)


@replayed
def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """An n by m matrix with ones on its diagonal."""
    m = n if m is None else m
    result = zeros(n, m, dtype=dtype, device=device, requires_grad=requires_grad)
    _core.fill(result._array.as_strided((min(n, m),), (m + 1,), 0), 1)
    return result


def from_sizes_or_data(arguments: tuple[Any, ...], dtype: DType) -> Tensor:
    """What PyTorch's constructors make of their arguments: integers are sizes, a list is data."""
    if len(arguments) == 1 and not isinstance(arguments[0], (int, np.integer, Size)):
        if isinstance(arguments[0], float):
            raise TypeError(f"Tensor: expected sizes or a sequence, got {arguments[0]}; use tensor")
        return as_tensor(arguments[0], dtype)
    return empty(*arguments or (0,), dtype=dtype)


def _new(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(
        input: Tensor,
        *args: Any,
        dtype: DType | None = None,
        layout: Layout | None = None,
        pin_memory: bool = False,
        **kwargs: Any,
    ) -> Tensor:
        if layout is not None:
            check_strided("new_" + make.__name__, layout)
        return make(*args, dtype=dtype or input.dtype, **kwargs)

    method.__name__ = method.__qualname__ = "new_" + make.__name__
    method.__doc__ = f"``{make.__name__}``, with this tensor's dtype."
    return method


new_empty: Callable[..., Tensor] = _new(empty)
new_full: Callable[..., Tensor] = _new(full)
new_ones: Callable[..., Tensor] = _new(ones)
new_tensor: Callable[..., Tensor] = _new(tensor)
new_zeros: Callable[..., Tensor] = _new(zeros)
