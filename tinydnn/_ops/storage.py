"""A tensor's memory as bytes, and bytes as a tensor."""

from __future__ import annotations

import operator
import os
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._core import dtype as DType
from tinydnn._types import as_dtype, device

_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class UntypedStorage:
    """The bytes that a tensor and its views share, or a file's. Its slices share them too."""

    device = device()

    def __init__(self, size: int = 0) -> None:
        self._bytes: NDArray[np.uint8] = _core.to_numpy(_core.empty((size,), DType.uint8))

    @classmethod
    def _over(cls, data: NDArray[np.uint8]) -> UntypedStorage:
        storage = object.__new__(cls)
        storage._bytes = data
        return storage

    @classmethod
    def from_file(
        cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0
    ) -> UntypedStorage:
        """Map a file's first `nbytes` into memory. With `shared`, writes go to the file."""
        if shared:
            open(filename, "ab").close()  # NumPy lengthens a file, but does not create one
        elif not 0 <= nbytes <= (size := os.path.getsize(filename)):
            raise RuntimeError(f"from_file: {os.fspath(filename)!r} has {size} bytes, not {nbytes}")
        if not nbytes:
            return cls()
        mapped = np.memmap(filename, np.uint8, "r+" if shared else "c", shape=(nbytes,))
        return cls._over(mapped.view(np.ndarray))

    def nbytes(self) -> int:
        """The number of bytes."""
        return len(self._bytes)

    size = __len__ = nbytes

    def element_size(self) -> int:
        """1, since its elements are bytes."""
        return 1

    def data_ptr(self) -> int:
        """The address of the first byte, or 0 if there is none."""
        return self._bytes.ctypes.data if len(self) else 0

    def untyped(self) -> UntypedStorage:
        """This storage."""
        return self

    def tolist(self) -> list[int]:
        """The bytes, as Python's integers."""
        return list(self._bytes.tobytes())

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> UntypedStorage: ...
    def __getitem__(self, index: int | slice) -> int | UntypedStorage:
        if not isinstance(index, slice):
            return int(self._bytes[operator.index(index)])
        if index.step not in (None, 1):
            raise RuntimeError(f"UntypedStorage: a slice's step must be 1, got {index.step}")
        return self._over(self._bytes[index])

    def __repr__(self) -> str:
        return f"<tinydnn.UntypedStorage of {len(self)} bytes>"


def untyped_storage(input: Tensor) -> UntypedStorage:
    """All the memory that this tensor is a view of."""
    array = _dense("untyped_storage", input)
    whole = array.as_strided((array.storage_bytes // array.dtype.itemsize,), (1,), -array.offset)
    return UntypedStorage._over(_core.to_numpy(whole).view(np.uint8))


def frombuffer(
    buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector that shares a buffer's memory: `count` elements, or all, after `offset` bytes."""
    dtype = as_dtype(dtype)
    is_storage = isinstance(buffer, UntypedStorage)
    data = buffer._bytes if is_storage else np.frombuffer(buffer, np.uint8)
    length = len(data) - offset if count < 0 else count * dtype.itemsize
    if not 0 <= offset <= offset + length <= len(data) or length % dtype.itemsize:
        raise ValueError(
            f"frombuffer: {len(data)} bytes do not hold {'whole' if count < 0 else count} "
            f"{dtype.name} elements from offset {offset} on"
        )
    bits = data[offset : offset + length].view(_BITS[dtype.itemsize])
    if not bits.flags.aligned:
        raise ValueError(
            f"frombuffer: the bytes from offset {offset} on are not aligned for {dtype.name}; "
            "copy them into a bytearray"
        )
    return _borrowing(bits, dtype).requires_grad_(requires_grad)


def reinterpret(input: Tensor, dtype: DType) -> Tensor:
    """``input.view(dtype)``: the same bits, with the last dim resized to hold them."""
    array = _dense("view", input)
    old, new = array.dtype.itemsize, dtype.itemsize
    if old != new:
        shape, strides, offset = array.shape, array.strides, array.offset
        if not shape or strides[-1] != 1:
            raise RuntimeError(
                f"view: to view {array.dtype.name} as {dtype.name}, the last dim must have stride "
                f"1; got shape {shape} and strides {strides}"
            )
        if any(each * old % new for each in (shape[-1], offset, *strides[:-1])):
            raise RuntimeError(
                f"view: to view {array.dtype.name} as {dtype.name}, the last size, the other "
                f"strides and the offset must be multiples of {new // old}; got shape {shape}, "
                f"strides {strides} and offset {offset}"
            )
    if dtype is array.dtype:
        return wrap(array)
    bits = _core.to_numpy(array).view(_BITS[new])
    if input.requires_grad:  # a write would change its gradients unnoticed
        bits.flags.writeable = False
    # Only borrowed memory can be unaligned, as in a safetensors file whose header has no padding.
    return _borrowing(bits if bits.flags.aligned else bits.copy(), dtype)


def _dense(op: str, input: Tensor) -> _core.Array:
    if input.is_sparse:
        raise NotImplementedError(f"{op}: a sparse tensor has no one storage; use to_dense()")
    return input._array


def _borrowing(bits: NDArray[Any], dtype: DType) -> Tensor:
    return wrap(_core.from_numpy(bits, dtype, not bits.flags.writeable))
