"""Files that are plain or, by their suffix, compressed."""

from __future__ import annotations

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Iterator
from typing import IO, cast

from tinydnn.serialization._replacing import replacing

FilePath = str | os.PathLike[str]


def suffixes(path: FilePath) -> tuple[str, str]:
    """The suffixes of the format and of the compression, such as ``(".txt", ".gz")``."""
    stem, last = os.path.splitext(os.fspath(path).lower())
    return (os.path.splitext(stem)[1], last) if last in (".gz", ".bz2", ".xz") else (last, "")


def open_file(path: FilePath, mode: str = "rb") -> IO[bytes]:
    """Open `path` in a binary mode, decompressing it if its suffix says so."""
    opener = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File, ".xz": lzma.LZMAFile, "": open}
    file = opener[suffixes(path)[1]](os.path.expanduser(path), mode)  # type: ignore[operator]
    return cast(IO[bytes], file)


def text_encoding(encoding: str) -> str:
    """The codec that reads `encoding`. UTF-8 may start with a byte order mark."""
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def open_text(
    path: FilePath, encoding: str = "utf-8", errors: str = "strict", newline: str | None = None
) -> IO[str]:
    """Open `path` to read text, decompressing it if its suffix says so."""
    codec = text_encoding(encoding)  # first, so that an unknown one leaves no file open
    return io.TextIOWrapper(open_file(path), codec, errors, newline)


@contextlib.contextmanager
def explained(path: FilePath, advice: str = "name its encoding") -> Iterator[None]:
    """Turn the errors of decoders and decompressors into ValueErrors that name the file."""
    name = repr(os.fspath(path))
    try:
        yield
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # its position is in a buffer, not in the file
            near = error.object[max(error.start - 12, 0) : error.end + 12]
            raise ValueError(f"{name} is not {error.encoding} at {near!r}; {advice}") from None
        raise ValueError(f"{name} cannot be decoded ({error}); {advice}") from None
    except EOFError:
        raise ValueError(f"{name} is truncated: its compressed data ends early") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None) is not None:
            raise
        raise ValueError(f"{name} cannot be decompressed as its suffix asks: {error}") from None


@contextlib.contextmanager
def write_atomically(path: FilePath) -> Iterator[IO[bytes]]:
    """A binary file, compressed by suffix, that replaces `path` if the block ends normally."""
    with replacing(os.path.expanduser(path)) as file, contextlib.ExitStack() as stack:
        compression = suffixes(path)[1]
        if compression == ".gz":  # with no name or time, so that equal contents give equal files
            yield cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        elif compression == ".bz2":
            yield stack.enter_context(bz2.BZ2File(file, "wb"))
        elif compression == ".xz":
            yield stack.enter_context(lzma.LZMAFile(file, "wb"))
        else:
            yield file
