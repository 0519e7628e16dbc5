"""Tensor's methods that are named after a dtype, and ``type``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tinydnn._core import TensorBase
from tinydnn._core import dtype as DType
from tinydnn._types import check_device, get_default_dtype
from tinydnn._types import memory_format as MemoryFormat

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

_TYPE_NAMES = {
    DType.bool: "torch.BoolTensor",
    DType.uint8: "torch.ByteTensor",
    DType.int8: "torch.CharTensor",
    DType.int16: "torch.ShortTensor",
    DType.float16: "torch.HalfTensor",
    DType.int32: "torch.IntTensor",
    DType.int64: "torch.LongTensor",
    DType.bfloat16: "torch.BFloat16Tensor",
    DType.float32: "torch.FloatTensor",
    DType.float64: "torch.DoubleTensor",
}


def _type(
    self: Tensor,
    dtype: Any = None,
    non_blocking: bool = False,
    *,
    memory_format: MemoryFormat | None = None,
) -> Any:
    """Convert to a dtype or to a class such as ``LongTensor``. Alone, that class's name."""
    if dtype is None:
        name = _TYPE_NAMES[self.dtype]
        return name.replace(".", ".sparse.") if self.is_sparse else name
    if isinstance(dtype, str):
        check_device("cuda" if ".cuda." in dtype else None)
        name = dtype.replace(".sparse.", ".") if self.is_sparse else dtype
        dtype = next((kind for kind, each in _TYPE_NAMES.items() if each == name), dtype)
    if isinstance(dtype, type) and issubclass(dtype, TensorBase):
        dtype = get_default_dtype()
    return self.to(getattr(dtype, "dtype", dtype), memory_format=memory_format)


def _converted(input: Any, dtype: DType, memory_format: MemoryFormat | None) -> Tensor:
    tensor: Tensor = input
    return tensor.to(dtype, memory_format=memory_format) if memory_format else tensor._cast(dtype)


class Casts:
    __slots__ = ()

    type = _type

    def bool(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(bool)``"""
        return _converted(self, DType.bool, memory_format)

    def byte(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(uint8)``"""
        return _converted(self, DType.uint8, memory_format)

    def char(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(int8)``"""
        return _converted(self, DType.int8, memory_format)

    def short(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(int16)``"""
        return _converted(self, DType.int16, memory_format)

    def int(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(int32)``"""
        return _converted(self, DType.int32, memory_format)

    def long(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(int64)``"""
        return _converted(self, DType.int64, memory_format)

    def half(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(float16)``"""
        return _converted(self, DType.float16, memory_format)

    def bfloat16(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(bfloat16)``"""
        return _converted(self, DType.bfloat16, memory_format)

    def float(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(float32)``"""
        return _converted(self, DType.float32, memory_format)

    def double(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """``to(float64)``"""
        return _converted(self, DType.float64, memory_format)
