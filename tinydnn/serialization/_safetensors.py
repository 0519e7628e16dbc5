"""The safetensors container, written and read a block at a time.

The safetensors package holds a whole file in memory, or needs a path and contiguous tensors, and it
aborts the process when an allocation fails.
"""

from __future__ import annotations

import errno
import io
import json
import math
from collections.abc import Callable, Container, Iterator, Mapping
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinydnn.serialization._crc32 import crc32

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
START_BYTES = 9


class Entry(NamedTuple):
    """What the header says of one tensor."""

    dtype: str
    shape: list[int]
    data_offsets: list[int]


class Unreadable(Exception):
    """What is wrong with a file and what to do about it, in words that follow the file's name."""


class NotAllowed(Unreadable):
    """The file asks for something that is not on the allow-list."""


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
                checksums[name] = crc32(data, checksums[name])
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
    """Reads a file once, after its first bytes, `start`. `size` is its length, if that is known."""

    def __init__(self, file: IO[bytes], start: bytes, size: int | None) -> None:
        self._file, self.position = file, len(start)
        text = b"{" + self._read(int.from_bytes(start[:8], "little") - 1)
        try:
            header = json.loads(text.decode())
            self.metadata: dict[str, str] = header.pop("__metadata__", None) or {}
            if not all(isinstance(value, str) for value in self.metadata.values()):
                raise ValueError("the metadata is not text")
            self.entries, end = _entries(header)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise damaged(f"its header is invalid: {error}") from None
        if size is not None and size < self.position + end:
            raise truncated(size)

    def read_values(
        self,
        destination: Callable[[str], NDArray[Any] | None],
        summing: bool = True,
        skipped: Container[str] = (),
    ) -> dict[str, int]:
        """Fill the array that `destination` gives for each name, and return each entry's CRC-32."""
        checksums = dict.fromkeys(self.entries, 0)
        for name, (_, _, (start, end)) in self.entries.items():
            if name in skipped:
                self._file.seek(end - start, io.SEEK_CUR)
                self.position += end - start
                continue
            if (values := destination(name)) is None:
                for offset in range(start, end, _BLOCK_BYTES):
                    data = self._read(min(_BLOCK_BYTES, end - offset))
                    checksums[name] = crc32(data, checksums[name])
                continue
            if values.flags.c_contiguous and isinstance(self._file, io.BufferedReader | io.BytesIO):
                checksums[name] = fill(self._file, as_bytes(values), summing, self.position)
                self.position += values.nbytes
                continue
            for block in _blocks(values):
                data = self._read(block.nbytes)
                checksums[name] = crc32(data, checksums[name])
                block[...] = np.frombuffer(data, block.dtype).reshape(block.shape)
        if self._file.read(1):
            raise damaged("more bytes follow its last tensor")
        return checksums

    def map_values(self, name: str, dtype: np.dtype[Any], mode: Literal["r", "c"]) -> NDArray[Any]:
        """An entry, left in the file. This must come before `read_values`."""
        _, shape, (start, _) = self.entries[name]
        values = np.memmap(self._file, dtype, mode, self.position + start, tuple(shape))
        self._file.seek(self.position)
        return values

    def _read(self, count: int) -> bytes:
        data = read_up_to(self._file, count)
        self.position += len(data)
        if len(data) < count:
            raise truncated(self.position)
        return data


def starts_safetensors(start: bytes) -> bool:
    """Whether these are the first `START_BYTES` of such a file."""
    return start[8:] == b"{" and 0 < int.from_bytes(start[:8], "little") <= _HEADER_LIMIT


def read_up_to(file: IO[bytes], count: int) -> bytes:
    """Fewer bytes only at the file's end, although an unbuffered file may give a few at a time."""
    parts = []
    while count and (part := file.read(count)):
        parts.append(part)
        count -= len(part)
    return b"".join(parts)


def as_bytes(values: NDArray[Any]) -> memoryview:
    """The memory of a contiguous array."""
    return values.reshape(-1).view(np.uint8).data


def fill(file: Any, target: memoryview, summing: bool, position: int) -> int:
    """Read from `position`, where the file is, straight into `target`, and return the CRC-32."""
    checksum = done = 0
    while done < len(target):
        if not (count := file.readinto(target[done : done + _BLOCK_BYTES])):
            raise truncated(position + done)
        if summing:
            checksum = crc32(target[done : done + count], checksum)
        done += count
    return checksum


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


def truncated(size: int) -> Unreadable:
    return Unreadable(f"is truncated after {size:,} bytes; copy it again, or use an earlier one")
