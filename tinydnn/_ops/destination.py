"""Storing a result in the tensor that ``out=`` names, and resizing a tensor in place.

An op that is a single kernel call takes ``out=`` itself, since a wrapper would add a tenth to its
time. _compat/keywords.py gives it to the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinydnn import _core
from tinydnn._autograd.aliasing import begin_write, store
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import warn
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.formats import allocate
from tinydnn._ops.promotion import can_cast
from tinydnn._types import memory_format as MemoryFormat
from tinydnn._types import sizes

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def into(op: str, out: Tensor, result: Tensor) -> Tensor:
    """Copy `result` to `out`, which takes its shape."""
    target, array = unwrap(op, out), result._array
    if mode.enabled and (result.requires_grad or out.requires_grad):
        raise RuntimeError(f"{op}: out= records no gradient, but an argument requires grad")
    if not can_cast(array.dtype, target.dtype):
        raise RuntimeError(
            f"{op}: a {array.dtype.name} result cannot be stored in out, which is "
            f"{target.dtype.name}"
        )
    begin_write(op, out)
    if target.shape != array.shape:
        resize_(out, array.shape)
        if target.numel:
            warn(f"{op}: out was resized from shape {target.shape} to {array.shape}")
    store(out, result)
    return out


def resize_(
    input: Tensor,
    *shape: int | Sequence[int],
    size: Sequence[int] | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Take another shape over the same memory, or over a longer copy whose new part is not set."""
    array, wanted = unwrap("resize_", input), tuple(sizes("resize_", shape, size))
    if wanted == array.shape and memory_format is None:
        return input
    if input.requires_grad:
        raise RuntimeError("resize_: a tensor that requires grad cannot be resized")
    begin_write("resize_", input)
    _core.refuse_replay()
    fresh = allocate("resize_", wanted, array.dtype, memory_format)
    try:
        fresh = array.as_strided(wanted, fresh.strides, 0)
    except RuntimeError:  # the storage is too short
        flat = (max(array.storage_bytes // array.dtype.itemsize - array.offset, 0),), (1,), 0
        _core.copy_into(fresh.as_strided(*flat), array.as_strided(*flat))
        input._base = None
    input._become_array(fresh)
    input._grad = None
    return input


def resize_as_(
    input: Tensor, the_template: Tensor, *, memory_format: MemoryFormat | None = None
) -> Tensor:
    """``resize_`` to another tensor's shape."""
    return resize_(input, unwrap("resize_as_", the_template).shape, memory_format=memory_format)
