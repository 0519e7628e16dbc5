"""New tensors, from data or from a rule."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._core import Array
from tinydnn._core import dtype as DType
from tinydnn._numpy import array_from_numpy, array_to_numpy, dtype_from_numpy
from tinydnn._ops.arguments import layout_keywords, number, unwrap
from tinydnn._ops.foreign import from_pytorch
from tinydnn._ops.formats import allocate, preserves
from tinydnn._types import (
    HALVES,
    Device,
    Size,
    as_dtype,
    check_device,
    check_strided,
    iinfo,
    integers,
    sizes,
)
from tinydnn._types import layout as Layout
from tinydnn._types import memory_format as MemoryFormat

_NUMBERS = {int, float, bool}
_FLOATS = {kind.name: {kind} for kind in DType if kind.is_floating_point}
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def leaf(array: Array, device: Device, requires_grad: bool) -> Tensor:
    check_device(device)
    return wrap(array).requires_grad_() if requires_grad else wrap(array)


def converted(array: Array, dtype: DType) -> Array:
    return array if array.dtype is dtype else _core.copy(array, dtype)


def as_numpy_data(data: Any, nested: bool = False) -> Any:
    """`data` as nested lists of numbers and NumPy arrays, each array with its source's dtype."""
    if isinstance(data, Tensor):
        values = array_to_numpy(data._array)
        # As in PyTorch, a list's tensors of one element are numbers, whatever their shape.
        return values.reshape(()) if nested and values.size == 1 else values
    if isinstance(data, (list, tuple)):
        plain = set(map(type, data)) <= _NUMBERS
        return data if plain else [as_numpy_data(item, True) for item in data]
    if isinstance(data, (int, float, np.ndarray, np.generic, str, bytes, range)):
        return data
    if isinstance(data := from_pytorch(data), Tensor):
        return as_numpy_data(data, nested)
    if hasattr(data, "__dlpack__") and (
        not hasattr(data, "__array__") or str(getattr(data, "dtype", "")).endswith("bfloat16")
    ):
        return array_to_numpy(from_dlpack(data)._array)
    if any(hasattr(data, name) for name in _ARRAY_PROTOCOLS):
        return np.asarray(data)
    with contextlib.suppress(TypeError):  # the only way to ask for the buffer protocol
        return np.asarray(memoryview(data))
    return as_numpy_data(list(data)) if isinstance(data, Sequence) else data


def _float_dtypes(data: Any) -> set[DType]:
    """The dtypes of the floats in ``as_numpy_data``'s result. Python's have the default dtype."""
    if isinstance(data, (np.ndarray, np.generic)):
        return _FLOATS.get(data.dtype.name, set())
    if not isinstance(data, (list, tuple)):
        return {_core.default_float()} if isinstance(data, float) else set()
    kinds = set(map(type, data))
    if kinds <= _NUMBERS:
        return {_core.default_float()} if float in kinds else set()
    return set().union(*map(_float_dtypes, data))


def _inferred_dtype(data: Any, values: NDArray[Any]) -> DType:
    # NumPy also makes float64 of Python floats, and of some mixtures.
    if values.dtype == np.float64 and values is not data:
        kinds = _float_dtypes(data) or {_core.default_float()}
        widest = max(kinds, key=lambda kind: kind.itemsize)
        return DType.float32 if len(kinds) > 1 and widest in HALVES else widest
    return dtype_from_numpy("tensor", values.dtype.newbyteorder("="))


def _check_fits(values: NDArray[Any], dtype: DType) -> None:
    if dtype.is_floating_point or dtype is DType.bool or not values.size:
        return
    limits = iinfo(dtype)
    for value in np.array([values.min(), values.max()], values.dtype).tolist():
        if not min(limits.min, -limits.max) <= value < limits.max + 1:
            raise RuntimeError(
                f"tensor: {value} cannot be converted to {dtype.name} without overflow"
            )


def tensor(
    data: Any,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of a number, nested lists, or any library's array, whose dtype it keeps."""
    if type(data) is float and dtype is None:
        array = _core.empty((), _core.default_float())
        _core.fill(array, data)
        return leaf(array, device, requires_grad)
    data = as_numpy_data(data)
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"tensor: the nested sequences differ in length ({error})") from None
    if values.dtype.kind not in "biuf" and values.dtype.name != "bfloat16":
        kinds = ", ".join(sorted({type(item).__name__ for item in values.flat[:100]}))
        raise TypeError(f"tensor: expected real numbers within 64 bits, got {kinds}")
    array = _core.empty(values.shape, as_dtype(dtype or _inferred_dtype(data, values)))
    if array.dtype is DType.int64 and values.dtype == np.float64 and type(data) in (list, tuple):
        values = np.array(data, object)  # one float among them has rounded the large integers
    target = array_to_numpy(array)
    if target.dtype == values.dtype:
        target[...] = values
        return leaf(array, device, requires_grad)
    if dtype is not None and not isinstance(data, np.ndarray):
        _check_fits(values, array.dtype)
    with np.errstate(all="ignore"):
        np.copyto(target, values, casting="unsafe")
    return leaf(array, device, requires_grad)


def from_sizes_or_data(arguments: tuple[Any, ...], dtype: DType) -> Tensor:
    """What PyTorch's constructors make of their arguments: integers are sizes, a list is data."""
    if len(arguments) == 1 and not isinstance(arguments[0], (int, np.integer, Size)):
        if isinstance(arguments[0], float):
            raise TypeError(f"Tensor: expected sizes or a sequence, got {arguments[0]}; use tensor")
        return as_tensor(arguments[0], dtype)
    return empty(*arguments or (0,), dtype=dtype)


def as_tensor(data: Any, dtype: DType | None = None, device: Device = None) -> Tensor:
    """Like ``tensor``, but shares memory with a tensor or a NumPy array where it can."""
    if isinstance(data, np.ndarray) and getattr(dtype or data.dtype, "name", "") == data.dtype.name:
        data = from_numpy(data)
    if isinstance(data := from_pytorch(data), Tensor):
        return data.to(device, dtype)
    return tensor(data, dtype=dtype, device=device)


def from_numpy(ndarray: NDArray[Any]) -> Tensor:
    """A tensor that shares the array's memory."""
    return wrap(array_from_numpy("from_numpy", ndarray))


def from_dlpack(ext_tensor: Any, *, device: Device = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of another library's array, or of a DLPack capsule."""
    check_device(device)
    if hasattr(ext_tensor, "__dlpack__"):
        try:
            ext_tensor = ext_tensor.__dlpack__(max_version=(1, 0))
        except TypeError:  # the protocol's way to meet an older library
            ext_tensor = ext_tensor.__dlpack__()
    shared = wrap(_core.from_dlpack(ext_tensor))
    return shared.clone() if copy else shared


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
