"""tinydnn's own checkpoints: safetensors files, with the saved structure in their metadata."""

from __future__ import annotations

import io
import json
import os
import zlib
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np

from tinydnn._autograd.tape import wrap
from tinydnn.serialization._replacing import replacing
from tinydnn.serialization._safetensors import (
    NUMPY_NAMES,
    Entry,
    Reader,
    Unreadable,
    Writer,
    write_all,
)
from tinydnn.serialization._tree import (
    Decoder,
    Encoder,
    Path,
    blaming_the_file,
    empty_array,
    empty_tensors,
    empty_values,
    entry_dtype,
    shared_bits,
    where,
)

if TYPE_CHECKING:
    from tinydnn.serialization._objects import Pickler

File = str | os.PathLike[str] | IO[bytes]

_PLAIN, _WITH_OBJECTS = "2", "3"  # a file has the lowest version that can hold it


def write(obj: object, f: File, pickle_protocol: int | None) -> None:
    """Without a `pickle_protocol`, all but tensors and plain data is refused."""
    pickler: Pickler | None = None

    def add_object(value: object, path: Path) -> int:
        nonlocal pickler
        if pickle_protocol is None:
            raise TypeError(
                f"save: {where(path)} is of type {type(value).__name__}. Convert it to NumPy "
                "arrays, numbers, strings or None, in dicts, lists or tuples"
            )
        if pickler is None:
            from tinydnn.serialization._objects import Pickler

            pickler = Pickler(encoder, pickle_protocol)
        return pickler.add(value, path)

    encoder = Encoder(add_object)
    try:
        parts = {"tree": encoder.encode(obj, ()), "tensors": encoder.records()}
    except RecursionError:
        raise ValueError("save: the object contains itself, or is nested too deeply") from None
    if pickler:
        pickles = np.frombuffer(pickler.file.getvalue(), np.uint8)
        parts["pickles"] = encoder.add(("tinydnn", "pickles"), "uint8", pickles)
    version = _WITH_OBJECTS if pickler else _PLAIN
    contents, writer = json.dumps(parts, separators=(",", ":")), Writer(encoder.entries)
    if isinstance(f, (str, os.PathLike)):
        with replacing(os.fspath(f)) as file:
            _write(file, writer, version, contents, file.seekable())
    else:
        # Compressed files and those open for appending claim to be seekable too.
        _write(f, writer, version, contents, type(f) is io.BytesIO)


def _write(file: IO[bytes], writer: Writer, version: str, contents: str, can_rewind: bool) -> None:
    """The checksums are in the header, so they are filled in last, or else computed first."""
    description = _description_checksum(version, contents, writer.entries)

    def header(checksums: dict[str, int]) -> bytes:
        numbers = [description, *(checksums[name] for name in sorted(checksums))]
        return writer.header({
            "format": "pt",  # PyTorch's names and shapes; transformers 4 refuses a file without it
            "tinydnn.version": version,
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


def read(reader: Reader, trusted: bool, mmap: Literal["r", "c"] | None = None) -> Any:
    """The checkpoint, or a dict of tensors if another program wrote the file.

    With `mmap`, NumPy's matrices are mapped in that mode, and their checksums are not verified.
    """
    metadata, entries = reader.metadata, reader.entries
    version = metadata.get("tinydnn.version")
    if version is None and "tinydnn.crc32" not in metadata:
        arrays = {name: empty_array(name, entries[name]) for name in sorted(entries)}
        reader.read_values(lambda name: shared_bits(arrays[name]), summing=False)
        return {name: wrap(array) for name, array in arrays.items()}
    checksums = _stated_checksums(metadata, entries)
    with blaming_the_file():
        contents = json.loads(metadata["tinydnn"])
        tensors, targets = empty_tensors(contents["tensors"], entries)
        others, mapped = {}, set()
        for name, entry in entries.items():
            if name in tensors or entry.dtype not in NUMPY_NAMES:
                continue
            if mmap and len(entry.shape) == 2 and all(entry.shape):
                others[name] = reader.map_values(name, entry_dtype(name, entry), mmap)
                mapped.add(name)
            else:
                others[name] = empty_values(name, entry)
    found = reader.read_values((targets | others).get, skipped=mapped)
    for name, checksum in checksums.items():
        if name not in mapped and f"{found[name]:08x}" != checksum:
            raise _mismatch(f"the values of {name!r}")
    decoder = Decoder(others, tensors)
    if version == _WITH_OBJECTS:
        from tinydnn.serialization._objects import load_objects

        with blaming_the_file():
            pickles = others[contents["pickles"]]
        decoder.objects = load_objects(pickles, reader.position, trusted, decoder.decode)
    with blaming_the_file():
        return decoder.decode(contents["tree"])


# Checksums


def _description_checksum(version: str, contents: str, entries: dict[str, Entry]) -> int:
    """Leaves out offsets and others' metadata, so that another tool may write the file again."""
    tensors = [[name, entries[name].dtype, entries[name].shape] for name in sorted(entries)]
    return zlib.crc32(json.dumps([version, contents, tensors], separators=(",", ":")).encode())


def _stated_checksums(metadata: dict[str, str], entries: dict[str, Entry]) -> dict[str, str]:
    """Each entry's checksum, once the version and the description have been checked."""
    version = metadata.get("tinydnn.version", "")
    if version == "1" and "tinydnn.crc32" not in metadata:
        return {}
    description, *checksums = metadata.get("tinydnn.crc32", "").split(" ")
    contents, known = metadata.get("tinydnn", ""), (_PLAIN, _WITH_OBJECTS)
    summed = [
        v for v in known if description == f"{_description_checksum(v, contents, entries):08x}"
    ]
    if version not in ("", "1", *known) and not summed:
        raise Unreadable(
            f"has format version {version}, but this tinydnn reads up to version {known[-1]}; "
            "upgrade tinydnn"
        )
    if version not in summed or len(checksums) != len(entries):
        raise _mismatch("its header")
    return dict(zip(sorted(entries), checksums, strict=True))


def _mismatch(part: str) -> Unreadable:
    return Unreadable(
        f"is damaged (the checksum of {part} does not match); use another copy. If another program "
        "changed it on purpose, have that program leave out the metadata whose keys start with "
        "'tinydnn'"
    )
