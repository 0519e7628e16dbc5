"""Tensors from Python's numbers and lists, and from other libraries' arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._core import Array
from tinydnn._core import dtype as DType
from tinydnn._numpy import array_from_numpy, array_to_numpy, dtype_from_numpy
from tinydnn._ops.foreign import from_pytorch
from tinydnn._types import HALVES, Device, as_dtype, check_device, iinfo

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
