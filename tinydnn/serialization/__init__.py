"""Checkpoints, as safetensors files. docs/checkpoints.md describes the format."""

from __future__ import annotations

import contextlib
import io
import json
import os
import stat
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from tinydnn._autograd.tape import wrap
from tinydnn._types import Device, check_device
from tinydnn.serialization._replacing import replacing
from tinydnn.serialization._safetensors import (
    NUMPY_NAMES,
    Entry,
    Reader,
    Unreadable,
    Writer,
    damaged,
    write_all,
)
from tinydnn.serialization._tree import (
    Encoder,
    decode,
    empty_array,
    empty_tensors,
    empty_values,
    shared_bits,
)

__all__ = ["load", "save"]

_File = str | os.PathLike[str] | IO[bytes]

_VERSION = "2"


def save(obj: object, f: _File, *, _use_new_zipfile_serialization: bool = True) -> None:
    """Write a tensor, a state dict or a nested checkpoint to a path or a binary file.

    A path is replaced atomically, so an interrupted save leaves the old file whole. Values are
    written a block at a time, so saving takes a few megabytes of memory.
    """
    _check_file("save", f, "write")
    encoder = Encoder()
    try:
        tree = encoder.encode(obj, ())
    except RecursionError:
        raise ValueError("save: the object contains itself, or is nested too deeply") from None
    contents = json.dumps({"tree": tree, "tensors": encoder.records()}, separators=(",", ":"))
    writer = Writer(encoder.entries)
    if isinstance(f, (str, os.PathLike)):
        with replacing(os.fspath(f)) as file:
            _write(file, writer, contents, file.seekable())
    else:
        # Compressed files and those open for appending claim to be seekable too.
        _write(f, writer, contents, type(f) is io.BytesIO)


def load(
    f: _File,
    map_location: Device | Mapping[str, Device] | Callable[..., object] = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Read what ``save`` wrote, or any other safetensors file as a dict of tensors.

    Loading never runs code, whatever `weights_only` says. Tensors are read into the CPU's memory,
    and a file that does not match its checksums is a RuntimeError.
    """
    _check_file("load", f, "read")
    if not callable(map_location):
        places = map_location.values() if isinstance(map_location, Mapping) else [map_location]
        for place in places:
            check_device(place)
    name = repr(os.fspath(f)) if isinstance(f, (str, os.PathLike)) else "the file"
    try:
        if not isinstance(f, (str, os.PathLike)):
            return _read(Reader(f, None))
        with open(f, "rb") as file:
            status = os.fstat(file.fileno())
            return _read(Reader(file, status.st_size if stat.S_ISREG(status.st_mode) else None))
    except Unreadable as error:
        raise RuntimeError(f"load: {name} {error}") from error.__cause__


# Files


def _check_file(op: str, f: object, method: str) -> None:
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, method):
        raise TypeError(f"{op}: f must be a path or a binary file, got {type(f).__name__}")
    if hasattr(f, "encoding"):
        raise TypeError(f"{op}: the file is open for text; open it with mode '{method[0]}b'")


def _write(file: IO[bytes], writer: Writer, contents: str, can_rewind: bool) -> None:
    """The checksums are in the header, so they are filled in last, or else computed first."""
    description = _description_checksum(contents, writer.entries)

    def header(checksums: dict[str, int]) -> bytes:
        numbers = [description, *(checksums[name] for name in sorted(checksums))]
        return writer.header({
            "format": "pt",  # PyTorch's names and shapes; transformers 4 refuses a file without it
            "tinydnn.version": _VERSION,
            "tinydnn": contents,
            "tinydnn.crc32": " ".join(f"{number:08x}" for number in numbers),
        })  # fmt: skip

    if can_rewind:
        start = file.tell()
        file.write(header(dict.fromkeys(writer.entries, 0)))
        checksums, end = writer.write_values(file), file.tell()
        file.seek(start)
        file.write(header(checksums))
        file.seek(end)
        return
    checksums = writer.write_values(None)
    write_all(file, header(checksums))
    for name, written in writer.write_values(file).items():
        if written != checksums[name]:
            raise RuntimeError(
                f"save: {name!r} changed while it was being written, so the file will not load. "
                "Save a copy of what other threads write to"
            )


def _read(reader: Reader) -> Any:
    metadata, entries = reader.metadata, reader.entries
    version = metadata.get("tinydnn.version")
    if version is None and "tinydnn.crc32" not in metadata:
        arrays = {name: empty_array(name, entries[name]) for name in sorted(entries)}
        reader.read_values(lambda name: shared_bits(arrays[name]))
        return {name: wrap(array) for name, array in arrays.items()}
    checksums = _stated_checksums(metadata, entries)
    with _blaming_the_file():
        contents = json.loads(metadata["tinydnn"])
        tensors, targets = empty_tensors(contents["tensors"], entries)
        others = {
            name: empty_values(name, entry)
            for name, entry in entries.items()
            if name not in tensors and entry.dtype in NUMPY_NAMES
        }
    found = reader.read_values((targets | others).get)
    for name, checksum in checksums.items():
        if f"{found[name]:08x}" != checksum:
            raise _mismatch(f"the values of {name!r}")
    with _blaming_the_file():
        return decode(contents["tree"], others, tensors)


@contextlib.contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise damaged(repr(error)) from error


# Checksums


def _description_checksum(contents: str, entries: dict[str, Entry]) -> int:
    """Leaves out offsets and others' metadata, so that another tool may write the file again."""
    tensors = [[name, entries[name].dtype, entries[name].shape] for name in sorted(entries)]
    return zlib.crc32(json.dumps([_VERSION, contents, tensors], separators=(",", ":")).encode())


def _stated_checksums(metadata: dict[str, str], entries: dict[str, Entry]) -> dict[str, str]:
    """Each entry's checksum, once the version and the description have been checked."""
    version = metadata.get("tinydnn.version", "")
    if version == "1" and "tinydnn.crc32" not in metadata:
        return {}
    description, *checksums = metadata.get("tinydnn.crc32", "").split(" ")
    matches = description == f"{_description_checksum(metadata.get('tinydnn', ''), entries):08x}"
    if version not in ("", "1", _VERSION) and not matches:
        raise Unreadable(
            f"has format version {version}, but this tinydnn reads up to version {_VERSION}; "
            "upgrade tinydnn"
        )
    if version != _VERSION or not matches or len(checksums) != len(entries):
        raise _mismatch("its header")
    return dict(zip(sorted(entries), checksums, strict=True))


def _mismatch(part: str) -> Unreadable:
    return Unreadable(
        f"is damaged (the checksum of {part} does not match); use another copy. If another program "
        "changed it on purpose, have that program leave out the metadata whose keys start with "
        "'tinydnn'"
    )
