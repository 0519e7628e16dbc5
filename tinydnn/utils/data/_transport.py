"""Carrying a batch from a worker to its loader, through shared buffers that are used in turn.

Fresh shared pages would cost more than the copy out of a buffer does. The copy also gives the
program ordinary tensors, which hold no file open and which ``compile`` can defer work on.
"""

from __future__ import annotations

import io
import os
import pickle
import socket
from multiprocessing.connection import Connection
from typing import Any

from tinydnn import _core
from tinydnn._core import Array, Mapping
from tinydnn._tensor.sharing import reduce_around_array

_ALIGNMENT = 64


def _array(number: int) -> Array:
    """Pickles name this, and `_Unpickler` puts a lookup in its place."""
    raise NotImplementedError


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.arrays: list[Array] = []

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Array):
            return reduce_around_array(value)
        self.arrays.append(value)
        return _array, (len(self.arrays) - 1,)


class _Unpickler(pickle.Unpickler):
    arrays: list[Array]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.arrays.__getitem__ if found is _array else found


class Channel:
    """One end of a worker's connection. Both ends go through their `buffers` in the same order."""

    def __init__(self, connection: Connection, buffers: int) -> None:
        self.connection, self._turn = connection, 0
        self._buffers: list[Mapping | None] = [None] * buffers

    def send(self, value: Any) -> None:
        """Nothing is sent if `value` cannot be pickled."""
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(value)
        # The pickle goes through the buffer too, so the message is short and sending never waits.
        pickled = _core.from_numpy(file.getbuffer(), _core.dtype.uint8, False)
        arrays, places, size = [pickled, *pickler.arrays], [], 0
        for array in arrays:
            strides = (array if array.is_dense() else _core.empty(array.shape, array.dtype)).strides
            places.append((size, array.shape, strides, array.dtype))
            size += -(-array.numel * array.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
        buffer = self._buffers[self._turn]
        is_new = buffer is None or buffer.size < size
        if buffer is None or is_new:
            buffer = self._buffers[self._turn] = Mapping(_core.new_shared_file(size + size // 2))
        for array, place in zip(arrays, places, strict=True):
            _core.copy_into(buffer.array(*place), array)
        self._turn = (self._turn + 1) % len(self._buffers)
        self.connection.send((is_new, places))
        if is_new:
            with self._socket() as link:
                socket.send_fds(link, [b"\0"], [buffer.fd])

    def receive(self) -> list[Array]:
        """Copies of what was sent, for `unpack`. The buffer is then free for the worker."""
        is_new, places = self.connection.recv()
        if is_new:
            with self._socket() as link:
                mark, descriptors, _, _ = socket.recv_fds(link, 1, 1)
            if not descriptors:
                raise RuntimeError("DataLoader: too many open files") if mark else EOFError
            os.set_inheritable(descriptors[0], False)
            self._buffers[self._turn] = Mapping(descriptors[0])
        buffer = self._buffers[self._turn]
        assert buffer is not None
        self._turn = (self._turn + 1) % len(self._buffers)
        sources = [buffer.array(*place) for place in places]
        arrays = [_core.empty_like(each, each.dtype) for each in sources]
        for array, source in zip(arrays, sources, strict=True):
            _core.copy_into(array, source)
        return arrays

    def _socket(self) -> socket.socket:
        link = socket.socket(fileno=os.dup(self.connection.fileno()))
        link.setblocking(True)  # a default timeout would have changed the connection's mode too
        return link


def unpack(arrays: list[Array]) -> Any:
    unpickler = _Unpickler(io.BytesIO(_core.to_numpy(arrays[0])))
    unpickler.arrays = arrays[1:]
    return unpickler.load()
