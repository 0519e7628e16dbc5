"""Copies: to another dtype, another layout, or just fresh memory."""

from __future__ import annotations

from array import array as PythonArray
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, record, wrap
from tinydnn._core import dtype as DType
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.foreign import from_pytorch, refuse_other_library
from tinydnn._ops.formats import copy_as, has_format, preserves, suggested_format
from tinydnn._ops.from_data import as_tensor
from tinydnn._ops.storage import UntypedStorage, frombuffer
from tinydnn._types import Device, as_dtype, check_device
from tinydnn._types import device as DeviceType
from tinydnn._types import memory_format as MemoryFormat


def cast(input: Tensor, dtype: DType) -> Tensor:
    """`input` itself if it has that dtype."""
    array = unwrap("to", input)
    return input if array.dtype is dtype else record("to", _core.copy(array, dtype), (input, None))


def wanted_dtype(
    given: tuple[object, ...], dtype: DType | None = None, device: Device = None
) -> DType | None:
    """The dtype that the arguments of a ``to`` call ask for, if any."""
    check_device(device)
    for value in given:
        if isinstance(value, (DType, Tensor)):
            dtype = value if isinstance(value, DType) else value.dtype
        elif isinstance(value, type):
            dtype = as_dtype(value)
        elif isinstance(value, (str, int, DeviceType)) and not isinstance(value, bool):
            check_device(value)
        elif value is not None and not isinstance(value, bool):  # the flag is non_blocking
            refuse_other_library("to", value)
            raise TypeError(f"to: expected a dtype, a device or a tensor, got {value!r}")
    return dtype and as_dtype(dtype)


def to(
    input: Tensor,
    *target: DType | Device | Tensor,
    dtype: DType | None = None,
    device: Device = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Convert to a dtype, or to another tensor's. Without `copy` the result may be `input`."""
    if len(target) > 2 and isinstance(target[-2], bool):  # non_blocking, then copy
        copy = copy or target[-1] is True
    dtype = wanted_dtype(target, dtype, device) or input.dtype
    if not preserves(memory_format):
        if input.is_sparse:
            raise RuntimeError("to: a sparse tensor has no memory format")
        array = input._array
        if copy or dtype is not array.dtype or suggested_format(array) is not memory_format:
            return record("to", copy_as("to", array, dtype, memory_format), (input, None))
    result = input._cast(dtype)
    return result.clone() if copy and result is input else result


def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A copy in memory of its own, through which gradients flow."""
    array = unwrap("clone", input)
    if memory_format is None:
        return record("clone", _core.copy(array, array.dtype), (input, None))
    return record("clone", copy_as("clone", array, array.dtype, memory_format), (input, None))


def contiguous(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """`input` if it is dense in `memory_format`, by default row-major, or else a copy that is."""
    array = unwrap("contiguous", input)
    if memory_format is not None:
        if has_format("contiguous", array, memory_format):
            return input
        if memory_format is MemoryFormat.preserve_format:
            raise RuntimeError("contiguous: preserve_format does not say which order to use")
        copy = copy_as("contiguous", array, array.dtype, memory_format)
        return record("contiguous", copy, (input, None))
    if array.is_contiguous():
        return input
    return record("contiguous", _core.contiguous(array), (input, None))


def detach(input: Tensor) -> Tensor:
    """A tensor that shares this one's memory, but that gradients do not flow through."""
    return wrap(unwrap("detach", input))


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """Convert to another tensor's dtype."""
    return to(input, other if isinstance(other, Tensor) else unwrap("type_as", other).dtype)


def cpu(input: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
    """The tensor itself, which is on the CPU already, unless `memory_format` needs a copy."""
    return input if memory_format is None else to(input, memory_format=memory_format)


def cuda(
    input: Tensor,
    device: Device = None,
    non_blocking: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Raises an error: tinydnn runs on the CPU only."""
    return to(input, "cuda")


def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: Device = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """``as_tensor``, where `copy` can demand a copy or forbid one. A buffer's bytes are kept."""
    if isinstance(obj, (UntypedStorage, bytes, bytearray, memoryview, PythonArray)):
        obj = frombuffer(obj, dtype=as_dtype(dtype))
    obj = from_pytorch(obj)
    result = as_tensor(obj, dtype, device)
    is_shared = result is obj or (
        isinstance(obj, np.ndarray) and obj.dtype.name == result.dtype.name
    )
    if copy is False and not is_shared:
        raise ValueError(
            f"asarray: a {type(obj).__name__} cannot be {result.dtype.name} without a copy"
        )
    result = result.clone() if copy and is_shared else result
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()
