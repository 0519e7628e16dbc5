"""The original word2vec tool's text and binary files, and GloVe's, which lack the header."""

from __future__ import annotations

import codecs
import itertools
import os
import re
import warnings
from collections.abc import Container, Iterator, Sequence
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from tinydnn.word2vec._cosines import Floats, widened
from tinydnn.word2vec._files import FilePath, explained, open_file, open_text, write_atomically

# The number of vectors, if there is a header, their size, and each word with its vector.
_Contents = tuple[int | None, int, Iterator[tuple[str, Floats]]]

_CHUNK = 1 << 20
_IF_BINARY = "if the file is binary, pass binary=True"
# A word may hold other spaces than ASCII's: fastText's and GloVe's hold no-break spaces.
_SEPARATOR = re.compile(r"\s", re.ASCII)


def write(
    path: FilePath,
    keys: Sequence[object],
    vectors: Floats,
    order: Sequence[int],
    binary: bool,
    header: bool,
) -> None:
    """Replace `path` with the keys and vectors at the indices `order`."""
    for index in order:
        if _SEPARATOR.search(str(keys[index])):
            raise ValueError(
                f"save_word2vec_format: {keys[index]!r} holds whitespace, which ends a word in "
                "this format. Join its parts with '_', or use save()"
            )
    with write_atomically(path) as file:
        if header:
            file.write(f"{len(order)} {vectors.shape[1]}\n".encode())
        for index in order:
            row = widened(vectors[index])
            if binary:
                file.write(f"{keys[index]} ".encode() + row.astype("<f4").tobytes())
            else:
                file.write(f"{keys[index]} {' '.join(map(str, row))}\n".encode())


def read(
    path: FilePath,
    binary: bool,
    encoding: str,
    errors: str,
    limit: int | None = None,
    dtype: DTypeLike = np.float32,
    no_header: bool = False,
    only: Container[str] | None = None,
) -> tuple[dict[str, int], Floats]:
    """Each word's row, and the rows, for the words in `only` among the first `limit`."""
    name = repr(os.fspath(path))
    if binary and no_header:
        raise ValueError("no_header=True needs a text file: a binary one does not show its size")
    if limit is not None and limit < 0:
        raise ValueError(f"limit must not be negative, got {limit}")
    advice = "name its encoding, or " + ("check its header" if binary else _IF_BINARY)
    rows: dict[str, int] = {}
    data = bytearray()  # grows with what the file holds, whatever its header claims
    seen, repeated = 0, []
    with (
        explained(path, advice),
        open_file(path) if binary else open_text(path, encoding, errors) as file,
        np.errstate(over="raise"),
    ):
        if binary:
            count, size, entries = _binary(name, file, encoding, errors)  # type: ignore[arg-type]
        else:
            count, size, entries = _text(name, file, dtype, no_header)  # type: ignore[arg-type]
        try:
            for word, vector in itertools.islice(entries, int(limit) if limit else None):
                seen += 1
                if count is not None and seen > count:
                    raise ValueError(f"{name} has more vectors than the {count:,} in its header")
                if word in rows:
                    repeated.append(word)
                elif only is None or word in only:
                    rows[word] = len(rows)
                    data += vector.astype(dtype, copy=False).tobytes()
        except FloatingPointError:
            raise ValueError(f"{name} holds a number too large for {np.dtype(dtype)}") from None
    if count is not None and seen < min(count, limit or count):
        raise ValueError(
            f"{name} ends after {seen:,} vectors, but its header promises {count:,}: it is "
            "truncated, or the header overstates its size"
        )
    if repeated:
        message = f"{name} repeats {len(repeated):,} words, such as {repeated[0]!r}"
        warnings.warn(f"{message}; each keeps its first vector", stacklevel=3)
    return rows, np.frombuffer(data, dtype).reshape(len(rows), size)


def _header(name: str, line: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,15})\s+(\d{1,15})", line.strip())
    if not match or not int(match[2]):
        raise ValueError(
            f"{name} starts with {line[:40]!r}, not with the number of vectors and their size. "
            "For GloVe's text format, pass no_header=True; for a file from save(), use load()"
        )
    return int(match[1]), int(match[2])


def _text(name: str, file: IO[str], dtype: DTypeLike, no_header: bool) -> _Contents:
    lines: Iterator[tuple[int, str]] = (each for each in enumerate(file, 1) if each[1].strip())
    first = next(lines, None)
    if first is None:
        raise ValueError(f"{name} is empty")
    if no_header:
        count, size = None, max(len(_fields(first[1])[1]), 1)
        lines = itertools.chain([first], lines)
    else:
        count, size = _header(name, first[1])
    parsed_as = widened(np.empty(0, dtype)).dtype

    def entries() -> Iterator[tuple[str, Floats]]:
        for number, line in lines:
            word, fields = _fields(line)
            try:
                if len(fields) != size:
                    raise ValueError(f"{word[:40]!r} has {len(fields):,} numbers, not {size:,}")
                vector = np.array(fields, parsed_as)
            except ValueError as error:
                if not "".join(fields).isprintable():
                    cause = _IF_BINARY
                elif len(fields) <= size and not line.endswith("\n"):
                    cause = "the file is truncated"
                elif no_header and size == 1:
                    cause = "if the first line is a header, leave out no_header=True"
                else:
                    cause = f"a line is a word and as many numbers as line {first[0]} sets"
                raise ValueError(f"{name}, line {number}: {str(error)[:200]}; {cause}") from None
            yield word, vector

    return count, size, entries()


def _fields(line: str) -> tuple[str, list[str]]:
    word, *rest = _SEPARATOR.split(line, 1)
    return word, "".join(rest).split()


def _binary(name: str, file: IO[bytes], encoding: str, errors: str) -> _Contents:
    data = bytearray(file.read(_CHUNK).removeprefix(codecs.BOM_UTF8).lstrip())
    if not data:
        raise ValueError(f"{name} is empty")
    line, _, data = data.partition(b"\n")
    count, size = _header(name, line.decode("latin-1"))
    # Text would otherwise load as garbage, since any four bytes are a float.
    as_text = re.match(rb"\s*\S+((?:[ \t]+[-+.\deEnaif]+)+)[ \t]*(?:[\r\n]|\Z)", data)
    if as_text and len(as_text[1].split()) == size and not re.search(rb"[\0-\x08]", data):
        raise ValueError(f"{name} is a text file; leave out binary=True")

    def entries() -> Iterator[tuple[str, Floats]]:
        while True:
            space = data.find(b" ")
            end = space + 1 + 4 * size
            if space >= 0 and end <= len(data):
                word = data[:space].lstrip(b"\r\n").decode(encoding, errors)
                yield word, np.frombuffer(data[space + 1 : end], "<f4")
                del data[:end]
            elif space < 0 and len(data) > _CHUNK:
                raise ValueError(f"{name} is damaged: a word runs on for over {_CHUNK:,} bytes")
            elif more := file.read(_CHUNK):
                data.extend(more)
            elif data.strip():
                raise ValueError(
                    f"{name} ends inside a vector: it is truncated, or its header, which promises "
                    f"{count:,} vectors of size {size:,}, is wrong"
                )
            else:
                return

    return count, size, entries()
