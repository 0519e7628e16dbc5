"""Moving tensors into memory that processes share, and sending them by reference."""

from __future__ import annotations

import errno
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from tinydnn import _core
from tinydnn._core import Array, Mapping

# A mapping keeps a file open, so small storages share one. No part of it is ever used again, since
# another process may still hold the tensor.
_SLAB, _SMALL, _ALIGNMENT = 1 << 18, 1 << 15, 64

# By the file's identity. A tensor that arrives twice needs one address, or overlaps go unseen.
_mappings: weakref.WeakValueDictionary[tuple[int, int], Mapping] = weakref.WeakValueDictionary()


class _Slab(threading.local):
    """The mapping that this thread is filling with small storages."""

    mapping: Callable[[], Mapping | None] | None = None  # a weak reference
    used = pid = 0


_slab = _Slab()
_shares_all = False


def is_shared(array: Array) -> bool:
    return _core.place_in_mapping(array) is not None


def share(array: Array) -> None:
    if not is_shared(array):
        send_by_reference()
        _core.move_to_mapping(array, *_reserve(_core.Memory(array).size))


def send_by_reference(share_all: bool = False) -> None:
    """Teach ``multiprocessing`` to send shared tensors, and with `share_all` to share the rest."""
    from multiprocessing.reduction import ForkingPickler

    global _shares_all
    _shares_all |= share_all
    # Its table of reducers goes by exact type, and would miss subclasses of Tensor.
    ForkingPickler.reducer_override = _reduce  # type: ignore[method-assign]


def reduce_around_array(value: Any) -> Any:
    """How to pickle a dense tensor for another process, leaving its Array to the pickler.

    NotImplemented for other values, and for subclasses that pickle themselves.
    """
    kind: Any = type(value)
    if _core.TensorBase not in kind.__mro__ or value.is_sparse:
        return NotImplemented
    base = next(each for each in kind.__mro__ if _core.TensorBase in each.__bases__)
    if (kind.__reduce__, kind.__reduce_ex__) != (base.__reduce__, base.__reduce_ex__):
        return NotImplemented
    if not value.is_leaf:
        raise RuntimeError(
            "a tensor that has a grad_fn cannot go to another process, since gradients would not "
            "come back; detach() it first"
        )
    return value._as_leaf()


def _reduce(pickler: object, value: Any) -> Any:
    if isinstance(value, Mapping):
        from multiprocessing.reduction import DupFd

        return _receive, (DupFd(value.fd),)
    if isinstance(value, Array):
        share(value)
        place = _core.place_in_mapping(value)
        assert place is not None
        return _array_at, (*place, value.shape, value.strides, value.dtype)
    if not isinstance(value, _core.TensorBase) or value.is_sparse:  # type: ignore[attr-defined]
        return NotImplemented
    return reduce_around_array(value) if _shares_all or is_shared(value._array) else NotImplemented


def _array_at(mapping: Mapping, *place: Any) -> Array:
    return mapping.array(*place)


def _receive(descriptor: Any) -> Mapping:
    send_by_reference()
    try:
        fd = descriptor.detach()
    except (FileNotFoundError, ConnectionError, EOFError) as error:
        raise RuntimeError(
            "a shared tensor cannot be received, because the process that sent it has ended; keep "
            "that process alive until then, with an Event for one, or send tensor.numpy()"
        ) from error
    os.set_inheritable(fd, False)
    return _mapping_of(fd)


def _mapping_of(fd: int) -> Mapping:
    status = os.fstat(fd)
    return _mappings.setdefault((status.st_dev, status.st_ino), Mapping(fd))


def _new_mapping(size: int) -> Mapping:
    try:
        return _mapping_of(_core.new_shared_file(size))
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise OSError(
            errno.EMFILE,
            "share_memory_: too many open files, of which each large shared tensor takes one; "
            "raise `ulimit -n`, or keep a clone() of each tensor that you receive",
        ) from None


def _reserve(size: int) -> tuple[Mapping, int]:
    """A mapping, and where in it `size` unused bytes start."""
    if size > _SMALL:
        return _new_mapping(size), 0
    # After a fork, the rest of the slab belongs to the parent.
    mapping = _slab.mapping() if _slab.mapping and _slab.pid == os.getpid() else None
    if mapping is None or _slab.used + size > _SLAB:
        mapping = _new_mapping(_SLAB)
        _slab.mapping, _slab.used, _slab.pid = weakref.ref(mapping), 0, os.getpid()
    start = _slab.used
    _slab.used += -(-size // _ALIGNMENT) * _ALIGNMENT
    return mapping, start
