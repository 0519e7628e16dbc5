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

from tinydnn.word2vec import _facebook
from tinydnn.word2vec._cosines import Floats, widened
from tinydnn.word2vec._files import FilePath, explained, open_file, open_text, write_atomically

# The number of vectors, if there is a header, their size, and each word with its vector.
_Contents = tuple[int | None, int, Iterator[tuple[str, Floats]]]

_CHUNK = 1 << 20
_IF_BINARY = "if the file is binary, pass binary=True; if save() wrote it, use load()"
# As in gensim, only a space ends a word and only a line feed ends a line, so a word may hold any
# other whitespace. Between a binary file's entries, readers skip line feeds.
_UNWRITABLE = {False: re.compile(r"[ \n]"), True: re.compile(r" |\A\n")}
_NUMBERS = r"(?:[ \t]+[-+.\deEnaif]+)+[ \t]*"
_LOOK_AHEAD = 100  # lines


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
        if _UNWRITABLE[bool(binary)].search(str(keys[index])):
            raise ValueError(
                f"save_word2vec_format: {keys[index]!r} holds whitespace, which ends a word in "
                "this format. Join its parts with '_', or use save()"
            )
    if order and not header and str(keys[order[0]]).startswith("\ufeff"):
        raise ValueError(
            f"save_word2vec_format: the start of {keys[order[0]]!r} would be read as the file's "
            "byte order mark. Remove it from the word, or write the header"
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
        open_file(path) if binary else open_text(path, encoding, errors, newline="") as file,
        np.errstate(over="raise"),
    ):
        _facebook.refuse(name, file)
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
    lines = _lines(file)
    start = list(itertools.islice(lines, 1))
    if not start:
        raise ValueError(f"{name} is empty")
    first = start[0]
    if no_header:
        if "\t" in first[1].partition(" ")[0]:
            start += itertools.islice(lines, _LOOK_AHEAD)
        count, size = None, _size([line for _, line in start])
    else:
        count, size = _header(name, first[1])
        start = list(itertools.islice(lines, 1))
    tabbed = any(_fields(line, size, False)[0] != line.partition(" ")[0] for _, line in start[:1])
    lines = itertools.chain(start, lines)
    parsed_as = widened(np.empty(0, dtype)).dtype

    def entries() -> Iterator[tuple[str, Floats]]:
        for number, line in lines:
            word, fields = _fields(line, size, tabbed)
            try:
                if len(fields) != size:
                    raise ValueError(f"{word[:40]!r} has {len(fields):,} numbers, not {size:,}")
                vector = np.array(fields, parsed_as)
            except ValueError as error:
                if not "".join(fields).isprintable():
                    cause = _IF_BINARY
                elif len(fields) <= size and not line.endswith(("\n", "\r")):
                    cause = "the file is truncated"
                elif no_header and size == 1:
                    cause = "if the first line is a header, leave out no_header=True"
                else:
                    cause = f"a line is a word and as many numbers as line {first[0]} sets"
                raise ValueError(f"{name}, line {number}: {str(error)[:200]}; {cause}") from None
            yield word, vector

    return count, size, entries()


def _lines(file: IO[str]) -> Iterator[tuple[int, str]]:
    """The numbered lines that are not blank. A lone CR is text, unless it ends the first line."""
    number, parts, cr_ends_lines = 0, [], None
    for part in file:
        parts.append(part)
        if cr_ends_lines is None and part.strip():
            cr_ends_lines = bool(re.search(r"[ \t][-+.\d]*\d[-+\deE]*[ \t]*\r\Z", part[-99:]))
            if cr_ends_lines:
                parts = [part]
        if cr_ends_lines or not part.endswith("\r"):
            number, line, parts = number + 1, "".join(parts), []
            if line.strip():
                yield number, line
    if (line := "".join(parts)).strip():
        yield number + 1, line


def _size(lines: list[str]) -> int:
    """The size of the vectors in a file that starts with `lines` and has no header."""
    for line in lines:
        word, _, rest = line.partition(" ")
        if "\t" not in word:
            return max(len(rest.split()), 1)
    after_tab = lines[0][lines[0].index("\t") :].rstrip()
    numbers = after_tab if re.fullmatch(_NUMBERS, after_tab) else lines[0].partition(" ")[2]
    return max(len((numbers or after_tab).split()), 1)


def _fields(line: str, size: int, tabbed: bool) -> tuple[str, list[str]]:
    """A tab ends the word if the file is `tabbed`, or if the numbers do not add up otherwise."""
    word, _, rest = line.partition(" ")
    fields = rest.split()
    if "\t" in word and (tabbed or len(fields) != size):
        word, _, rest = line.partition("\t")
        fields = rest.split()
    return word, fields


def _binary(name: str, file: IO[bytes], encoding: str, errors: str) -> _Contents:
    data = bytearray(file.read(_CHUNK).removeprefix(codecs.BOM_UTF8).lstrip())
    if not data:
        raise ValueError(f"{name} is empty")
    line, _, data = data.partition(b"\n")
    count, size = _header(name, line.decode("latin-1"))
    # The original tool ends each entry as it ends the header. Any other CR belongs to a word.
    between = re.compile(rb"\A(?:\r?\n)*" if line.endswith(b"\r") else rb"\A\n*")
    if _is_text(data, size):  # which would load as garbage, since any four bytes are a float
        raise ValueError(f"{name} is a text file; leave out binary=True")

    def entries() -> Iterator[tuple[str, Floats]]:
        while True:
            space = data.find(b" ")
            end = space + 1 + 4 * size
            if space >= 0 and end <= len(data):
                word = between.sub(b"", data[:space]).decode(encoding, errors)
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


def _is_text(data: bytearray, size: int) -> bool:
    """Whether what follows a header starts with lines of a word and `size` numbers."""
    lines = [line.decode("latin-1").rstrip("\r") for line in data.lstrip(b"\r\n").split(b"\n", 2)]
    fit = [
        len(fields) == size and re.fullmatch(_NUMBERS, " " + " ".join(fields))
        for _, fields in (_fields(line, size, False) for line in lines[:2] if line)
    ]
    # The bytes of one short vector can spell a number by chance.
    return bool(fit and fit[0]) and (all(fit) or not re.search(rb"[\0-\x08]", data))
