"""The strides that a ``memory_format=`` argument asks for."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn import _core
from tinydnn._core import Array
from tinydnn._core import dtype as DType
from tinydnn._types import memory_format as MemoryFormat

_RANKS = {MemoryFormat.channels_last: 4, MemoryFormat.channels_last_3d: 5}


def preserves(wanted: MemoryFormat | None) -> bool:
    """Whether the result is to keep the order of the input's strides."""
    return wanted is None or wanted is MemoryFormat.preserve_format


def _check_type(op: str, wanted: object) -> None:
    if not isinstance(wanted, MemoryFormat):
        raise TypeError(f"{op}: memory_format must be a tinydnn.memory_format, got {wanted!r}")


def has_format(op: str, array: Array, wanted: MemoryFormat | None) -> bool:
    """Whether the array is dense in that format. The default is row-major."""
    if wanted is not None:
        _check_type(op, wanted)
    if wanted is None or wanted not in _RANKS:
        return array.is_contiguous()
    rank = _RANKS[wanted]
    return array.ndim == rank and array.permute((0, *range(2, rank), 1)).is_contiguous()


def suggested_format(array: Array) -> MemoryFormat:
    """The format that the order of the strides resembles, even if there are gaps."""
    if array.suggests_channels_last():
        return MemoryFormat.channels_last
    if array.ndim == 5 and not array.is_contiguous():
        strides = [array.strides[axis] for axis in (1, 4, 3, 2, 0)]
        if strides[0] and strides == sorted(strides):
            return MemoryFormat.channels_last_3d
    return MemoryFormat.contiguous_format


def allocate(op: str, shape: Sequence[int], dtype: DType, wanted: MemoryFormat | None) -> Array:
    """An uninitialised array in that format. The default is row-major."""
    if wanted is None or wanted is MemoryFormat.contiguous_format:
        return _core.empty(shape, dtype)
    _check_type(op, wanted)
    if wanted not in _RANKS:
        raise RuntimeError(f"{op}: preserve_format does not say which order to use here")
    if len(shape) != _RANKS[wanted]:
        raise RuntimeError(
            f"{op}: {wanted.name} needs {_RANKS[wanted]} dims, got shape {tuple(shape)}"
        )
    return _core.empty_image(shape, dtype, True)


def copy_as(op: str, array: Array, dtype: DType, wanted: MemoryFormat | None) -> Array:
    """A copy with that dtype and format. The default keeps the order of the strides."""
    if preserves(wanted):
        return _core.copy(array, dtype)
    result = allocate(op, array.shape, dtype, wanted)
    if array.is_reordered() and array.same_strides(result):  # the elements need not be reordered
        return _core.copy(array, dtype)
    _core.copy_into(result, array)
    return result
