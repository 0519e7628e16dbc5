"""PyTorch's older spellings, which many programs still use: typed constructors and Variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tinydnn._autograd.replay import warn
from tinydnn._core import dtype as DType
from tinydnn._ops.creation import from_sizes_or_data
from tinydnn._tensor import Tensor
from tinydnn._types import Device, Size, check_device, set_default_dtype


class _TensorType(type):
    dtype: DType

    def __call__(
        cls, *data: Any, size: Sequence[int] | None = None, device: Device = None
    ) -> Tensor:
        check_device(device)
        if size is not None:
            if data:
                raise TypeError(f"{cls.__name__}: give either data or size, not both")
            data = (Size(size),)
        return from_sizes_or_data(data, cls.dtype)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype is cls.dtype


class FloatTensor(metaclass=_TensorType):
    """Makes a float32 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.float32


class DoubleTensor(metaclass=_TensorType):
    """Makes a float64 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.float64


class HalfTensor(metaclass=_TensorType):
    """Makes a float16 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.float16


class BFloat16Tensor(metaclass=_TensorType):
    """Makes a bfloat16 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.bfloat16


class CharTensor(metaclass=_TensorType):
    """Makes an int8 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.int8


class ShortTensor(metaclass=_TensorType):
    """Makes an int16 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.int16


class LongTensor(metaclass=_TensorType):
    """Makes an int64 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.int64


class IntTensor(metaclass=_TensorType):
    """Makes an int32 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.int32


class ByteTensor(metaclass=_TensorType):
    """Makes a uint8 tensor from data, or an uninitialised one from sizes."""

    dtype = DType.uint8


class BoolTensor(metaclass=_TensorType):
    """Makes a bool tensor from data, or an uninitialised one from sizes."""

    dtype = DType.bool


class _AnyTensor(type):
    def __call__(
        cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False
    ) -> Tensor:
        if volatile and requires_grad:
            raise ValueError("Variable: it cannot be volatile and require grad")
        if volatile:
            warn("Variable: volatile has no effect, as in PyTorch; use no_grad()")
        if data is None:
            data = Tensor()
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable: expected a tensor, got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=_AnyTensor):
    """``Variable(data, requires_grad)`` is a new leaf over the memory of `data`."""


def is_tensor(obj: object) -> bool:
    """``isinstance(obj, Tensor)``"""
    return isinstance(obj, Tensor)


def numel(input: Tensor) -> int:
    """``input.numel()``"""
    return input.numel()


def is_floating_point(input: Tensor) -> bool:
    """``input.is_floating_point()``"""
    return input.is_floating_point()


def is_complex(input: Tensor) -> bool:
    """False: tinydnn has no complex dtype."""
    return input.is_complex()


def real(input: Tensor) -> Tensor:
    """The tensor itself, since it is real."""
    return input.real


conj = real


def set_default_tensor_type(t: Any) -> None:
    """``set_default_dtype``, by a class such as ``DoubleTensor`` or its name in PyTorch."""
    if not isinstance(t, (str, type)):
        raise TypeError(f"set_default_tensor_type: expected a class or its name, got {t!r}")
    set_default_dtype(Tensor().type(t).dtype)
