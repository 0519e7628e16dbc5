"""fastText's ``.bin`` files: settings, a dictionary, an input matrix and an output matrix."""

from __future__ import annotations

import codecs
import os
import struct
import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from tinydnn.serialization._safetensors import starts_safetensors
from tinydnn.word2vec._cosines import Floats
from tinydnn.word2vec._files import FilePath, explained, open_file, suffixes

_MAGIC = struct.pack("<i", 793712314)  # files from before 2017 have neither this nor a version
_VERSION = 12
_HEADER = struct.Struct("<i20x5i12x3i8x")  # the fields of `Header`, among those of training
_ENTRY = struct.Struct("<xq?")  # what follows a word: a zero, its count, whether it is a label
_SUPERVISED = 3
_CHUNK = 1 << 20


class Header(NamedTuple):
    """The settings that the vectors depend on, and the sizes of the dictionary."""

    dim: int
    loss: int
    model: int
    bucket: int
    min_n: int
    max_n: int
    entries: int
    words: int
    labels: int

    def is_sound(self) -> bool:
        is_known = 1 <= self.loss <= 4 and 1 <= self.model <= _SUPERVISED and self.dim > 0
        return is_known and min(self) >= 0 and self.entries == self.words + self.labels


def is_model(path: FilePath) -> bool:
    """Whether the file starts as fastText's models do."""
    with explained(path), open_file(path) as file:
        return _starts_model(_peek(file))


def refuse(name: str, file: IO[Any]) -> None:
    """Raise if `file`, which another format's reader has just opened, is a fastText model."""
    if _starts_model(_peek(file)):
        raise ValueError(f"{name} is a fastText model; use load_facebook_vectors")


def _peek(file: Any) -> bytes:
    return bytes(getattr(file, "buffer", file).peek(_HEADER.size))


def _starts_model(start: bytes) -> bool:
    if start.startswith(_MAGIC):
        return True
    return len(start) >= _HEADER.size and Header(*_HEADER.unpack_from(start)).is_sound()


def read(path: FilePath, encoding: str) -> tuple[Header, dict[str, int], Floats]:
    """The header, each word's count, and the rows of the words followed by those of the buckets."""
    codecs.lookup(encoding)
    with explained(path), open_file(path) as file:
        reader = _Reader(file, repr(os.fspath(path)))
        header = reader.header()
        counts = reader.dictionary(header, encoding)
        rows, dim = reader.shape()
        if (rows, dim) != (header.words + header.bucket, header.dim):
            raise reader.damaged(
                f"its header promises {header.words:,} words and {header.bucket:,} buckets of "
                f"size {header.dim:,}, but its matrix is {rows:,} by {dim:,}"
            )
        size = 4 * rows * dim
        if not suffixes(path)[1] and file.seekable():  # a short file fails before the long read
            start = file.tell()
            end = file.seek(0, os.SEEK_END)
            file.seek(min(start + size, end))
            reader.check_end(reader.output_bytes(header), end - file.tell())
            file.seek(start)
            data = reader.array(size, size)
        else:  # a decompressor verifies its checksum only at the end
            data = reader.array(size, _CHUNK)
            wanted = reader.output_bytes(header)
            reader.check_end(wanted, sum(map(len, iter(lambda: file.read(_CHUNK), b""))))
    return header, counts, data.view("<f4").reshape(rows, dim)


class _Reader:
    """Reads the parts of a file in order. Memory follows what is read, not what is claimed."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.file, self.name, self.is_new = file, name, False

    def header(self) -> Header:
        start = self.file.read(_HEADER.size)
        if not _starts_model(start):
            advice = "For a word2vec, GloVe or .vec file, use KeyedVectors.load_word2vec_format"
            if starts_safetensors(start[:9]):
                advice = "For a file from save(), use load()"
            raise ValueError(f"{self.name} does not start as a fastText model does. {advice}")
        self.is_new = start.startswith(_MAGIC)
        if self.is_new:
            start += self.take(8 + _HEADER.size - len(start))
            if (version := int.from_bytes(start[4:8], "little")) > _VERSION:
                raise ValueError(
                    f"{self.name} has fastText's format version {version}, but tinydnn reads up to "
                    f"version {_VERSION}"
                )
        header = Header(*_HEADER.unpack(start[-_HEADER.size :]))
        if not header.is_sound():
            raise self.damaged(f"its settings are impossible: {header}")
        if header.model == _SUPERVISED:
            raise ValueError(
                f"{self.name} is a supervised model, as every quantized (.ftz) one is. Only "
                "skip-gram and CBOW models can be read; use its .vec file with load_word2vec_format"
            )
        # Only quantizing prunes the n-grams. Otherwise their number is given as -1.
        if self.is_new and struct.unpack("<q", self.take(8))[0] > 0:
            raise self.quantized()
        return header

    def dictionary(self, header: Header, encoding: str) -> dict[str, int]:
        counts: dict[str, int] = {}
        escaped = []
        for index, (spelling, count, is_label) in enumerate(self.entries(header.entries)):
            if count < 0 or is_label != (index >= header.words):
                raise self.damaged(f"entry {index:,} of its dictionary is invalid")
            if is_label:  # a token that starts with __label__, which has no vector
                continue
            try:
                word = spelling.decode(encoding)
            except UnicodeDecodeError:
                escaped.append(word := spelling.decode(encoding, "backslashreplace"))
            if word in counts:
                raise self.damaged(f"its dictionary repeats {word[:40]!r}")
            counts[word] = count
        if escaped:
            warnings.warn(
                f"{self.name} has {len(escaped):,} words that are not {encoding}; their bytes are "
                f"escaped, as in {escaped[0][:40]}. If the text had another encoding, name it",
                stacklevel=4,
            )
        return counts

    def entries(self, count: int) -> Iterator[tuple[bytearray, int, bool]]:
        """Reads no further than the dictionary: each entry to come has at least `_ENTRY`."""
        data = bytearray()
        for left in range(count, 0, -1):
            searched = 0
            while (end := data.find(0, searched)) < 0:
                searched = len(data)
                data += self.take(min(left * _ENTRY.size, _CHUNK))
            if (missing := end + _ENTRY.size - len(data)) > 0:
                data += self.take(missing)
            uses, is_label = _ENTRY.unpack_from(data, end)
            yield data[:end], uses, is_label
            del data[: end + _ENTRY.size]

    def shape(self) -> tuple[int, int]:
        if self.is_new and self.take(1) == b"\1":
            raise self.quantized()
        return struct.unpack("<2q", self.take(16))

    def array(self, size: int, first: int) -> Floats:
        """The next `size` bytes, in an array that starts with room for `first` and doubles."""
        data, done = np.empty(min(size, first), np.uint8), 0
        while done < size:
            if done == len(data):
                data.resize(min(2 * done, size), refcheck=False)
            if not (count := self.file.readinto(data[done : done + _CHUNK])):  # type: ignore[attr-defined]
                raise self.truncated()
            done += count
        return data

    def output_bytes(self, header: Header) -> int:
        # The output's own flag for quantizing is only a setting, unless the input is quantized.
        rows, dim = struct.unpack("<2q", self.take(self.is_new + 16)[-16:])
        if rows < 0 or dim != header.dim:
            raise self.damaged("the output matrix does not follow the input matrix")
        return int(4 * rows * dim)

    def check_end(self, wanted: int, left: int) -> None:
        if left != wanted:
            raise self.truncated() if left < wanted else self.damaged("more bytes follow its end")

    def take(self, count: int) -> bytes:
        if len(data := self.file.read(count)) < count:
            raise self.truncated()
        return data

    def damaged(self, cause: str) -> ValueError:
        return ValueError(f"{self.name} is damaged ({cause}); use another copy")

    def truncated(self) -> ValueError:
        return ValueError(f"{self.name} is truncated, or its header overstates its size")

    def quantized(self) -> ValueError:
        return ValueError(f"{self.name} is quantized (.ftz); use the .bin file it was made from")
