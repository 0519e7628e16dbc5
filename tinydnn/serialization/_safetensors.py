"""The safetensors container, written and read a block at a time.

The safetensors package holds a whole file in memory, or needs a path and contiguous tensors, and it
aborts the process when an allocation fails.
"""

from __future__ import annotations

import errno
import io
import json
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NUMPY_NAMES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_CODES = {name: code for code, name in NUMPY_NAMES.items()}
_HEADER_LIMIT = 100_000_000  # other readers accept no longer header
_BLOCK_BYTES = 1 << 20


class Entry(NamedTuple):
    """What the header says of one tensor."""

    dtype: str
    shape: list[int]
    data_offsets: list[int]


class Unreadable(Exception):
    """What is wrong with a file and what to do about it, in words that follow the file's name."""


def damaged(cause: object) -> Unreadable:
    return Unreadable(f"is damaged ({cause}); use another copy")


def _blocks(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Small views that cover `values` in row-major order, as integers that keep their bits."""
    if values.nbytes <= _BLOCK_BYTES:
        yield values.view(np.dtype(f"u{values.itemsize}").newbyteorder(values.dtype.byteorder))
    elif rows := _BLOCK_BYTES // (values.nbytes // len(values)):
        for start in range(0, len(values), rows):
            yield from _blocks(values[start : start + rows])
    else:
        for row in values:
            yield from _blocks(row)


class Writer:
    """Writes arrays of any strides. Each comes with its dtype's name, as bfloat16 may be bits."""

    def __init__(self, arrays: Mapping[str, tuple[str, NDArray[Any]]]) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}
        self.entries: dict[str, Entry] = {}
        end = 0
        # With the widest dtypes first, every entry is aligned.
        for name in sorted(arrays, key=lambda name: -arrays[name][1].itemsize):
            dtype_name, values = arrays[name]
            start, end = end, end + values.nbytes
            self._arrays[name] = values
            self.entries[name] = Entry(_CODES[dtype_name], list(values.shape), [start, end])

    def header(self, metadata: Mapping[str, str]) -> bytes:
        """All that comes before the values."""
        fields = {name: entry._asdict() for name, entry in self.entries.items()}
        text = json.dumps({"__metadata__": metadata, **fields}, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        if len(text) > _HEADER_LIMIT:
            raise ValueError(
                f"save: all that is not a tensor or an array must fit in {_HEADER_LIMIT:,} bytes "
                f"of text, but takes {len(text):,}; turn long lists into tensors"
            )
        return len(text).to_bytes(8, "little") + text

    def write_values(self, file: IO[bytes] | None) -> dict[str, int]:
        """Write the values, if there is a file, and return each entry's CRC-32."""
        checksums = dict.fromkeys(self._arrays, 0)
        for name, values in self._arrays.items():
            for block in _blocks(values):
                if not block.flags.c_contiguous:
                    block = block.copy("K")  # so that it is transposed in cache
                # A copy, so that the bytes summed are those written, whatever other threads do.
                data = np.ascontiguousarray(block, f"<u{block.itemsize}").tobytes()
                checksums[name] = zlib.crc32(data, checksums[name])
                if file is not None:
                    write_all(file, data)
        return checksums


def write_all(file: IO[bytes], data: bytes) -> None:
    """An unbuffered file may take only a part of what it is given."""
    if not isinstance(file, io.RawIOBase):
        file.write(data)
        return
    while data:
        if not (count := file.write(data)):
            raise BlockingIOError(errno.EAGAIN, "save: the file takes no more; make it blocking")
        data = data[count:]


class Reader:
    """Reads a file once, from start to end. `size` is its length, if that is known."""

    def __init__(self, file: IO[bytes], size: int | None) -> None:
        self._file, self._position = file, 0
        start = self._read(9)
        length = int.from_bytes(start[:8], "little")
        if start[8:] != b"{" or not 0 < length <= _HEADER_LIMIT:
            raise _other_format(start)
        text = b"{" + self._read(length - 1)
        try:
            header = json.loads(text.decode())
            self.metadata: dict[str, str] = header.pop("__metadata__", None) or {}
            if not all(isinstance(value, str) for value in self.metadata.values()):
                raise ValueError("the metadata is not text")
            self.entries, end = _entries(header)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise damaged(f"its header is invalid: {error}") from None
        if size is not None and size < self._position + end:
            raise _truncated(size)

    def read_values(self, destination: Callable[[str], NDArray[Any] | None]) -> dict[str, int]:
        """Fill the array that `destination` gives for each name, and return each entry's CRC-32."""
        checksums = dict.fromkeys(self.entries, 0)
        for name, (_, _, (start, end)) in self.entries.items():
            if (values := destination(name)) is None:
                for offset in range(start, end, _BLOCK_BYTES):
                    data = self._read(min(_BLOCK_BYTES, end - offset))
                    checksums[name] = zlib.crc32(data, checksums[name])
                continue
            for block in _blocks(values):
                data = self._read(block.nbytes)
                checksums[name] = zlib.crc32(data, checksums[name])
                block[...] = np.frombuffer(data, block.dtype).reshape(block.shape)
        if self._file.read(1):
            raise damaged("more bytes follow its last tensor")
        return checksums

    def _read(self, count: int) -> bytes:
        parts, end = [], self._position + count
        while self._position < end:
            if not (part := self._file.read(end - self._position)):
                raise _truncated(self._position)
            parts.append(part)
            self._position += len(part)
        return b"".join(parts)


def _entries(header: dict[str, Any]) -> tuple[dict[str, Entry], int]:
    """The entries in the order of their values, which leave no gap, and where those end."""
    entries, end = {}, 0
    for name in sorted(header, key=lambda name: header[name]["data_offsets"]):
        entries[name] = entry = Entry(*(header[name][field] for field in Entry._fields))
        if not all(type(n) is int and 0 <= n < 2**63 for n in entry.shape + entry.data_offsets):
            raise ValueError(f"{name!r} has a size that is not a count")
        start, stop = entry.data_offsets
        size = stop - start
        if entry.dtype in NUMPY_NAMES:
            bits = 8 if entry.dtype == "BOOL" else int(entry.dtype.lstrip("BFIU"))
            size = math.prod(entry.shape) * bits // 8
        if start != end or stop < start or stop - start != size:
            raise ValueError(f"{name!r} has offsets that do not fit its place and shape")
        end = stop
    return entries, end


def _truncated(size: int) -> Unreadable:
    return Unreadable(f"is truncated after {size:,} bytes; copy it again, or use an earlier one")


def _other_format(start: bytes) -> Unreadable:
    if not any(start):
        return damaged("it starts with zeros")
    if start.startswith((b"PK\x03\x04", b"\x80")):
        return Unreadable(
            "is a pickle or a zip archive, as PyTorch's torch.save writes. tinydnn does not read "
            "those, since they can run code. Convert the state dict with PyTorch: "
            "safetensors.torch.save_file(torch.load(old_path), new_path)"
        )
    return Unreadable(
        "is not a safetensors file, which is the only kind that tinydnn reads, or its start is "
        "damaged"
    )
