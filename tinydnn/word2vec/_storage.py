"""The files of ``save`` and ``load``: checkpoints that state their kind and version."""

from __future__ import annotations

import contextlib
import json
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tinydnn import serialization
from tinydnn.serialization import _checkpoint
from tinydnn.serialization._safetensors import Reader, Unreadable, starts_safetensors
from tinydnn.word2vec import _facebook
from tinydnn.word2vec._files import FilePath, explained, open_file, suffixes, write_atomically
from tinydnn.word2vec._options import UnsupportedOptionError

_VERSIONS = {"Word2Vec": 2}  # any other kind is at version 1


class _HasKind(Protocol):
    _kind: ClassVar[str]  # as its files state it


_Saved = TypeVar("_Saved", bound=_HasKind)


def save_state(path: FilePath, kind: str, state: dict[str, Any]) -> None:
    """Replace `path` atomically with `state`, which belongs to the class named `kind`."""
    saved = {"kind": kind, "version": _VERSIONS.get(kind, 1), "state": state}
    if not suffixes(path)[1]:  # given a path, save reads the values only once
        _checkpoint.write(saved, os.path.expanduser(path), pickle_protocol=None)
        return
    with write_atomically(path) as file:
        _checkpoint.write(saved, file, pickle_protocol=None)


def load_state(
    path: FilePath, base: type[_Saved], mmap: str | None = None
) -> tuple[type[_Saved], dict[str, Any]]:
    """The class whose state the file holds, `base` or a subclass, and that state.

    With `mmap`, its matrices are mapped from the file: read-only for "r", copied on write for "c".
    """
    classes = {each._kind: each for each in base.__subclasses__() if "_kind" in vars(each)}
    classes.setdefault(kind := base._kind, base)
    where = f"{kind}.load: {os.fspath(path)!r}"
    if mmap not in (None, "r", "c"):
        raise UnsupportedOptionError(
            f"{kind}.load: mmap={mmap!r} is not implemented, since writing to the file would break "
            "its checksums; pass 'r' or 'c', and keep any changes with save"
        )
    if mmap and suffixes(path)[1]:
        raise ValueError(f"{where} is compressed, so it cannot be mapped; decompress it first")
    with explained(path), open_file(path) as file:
        _facebook.refuse(where, file)
        start = file.read(9)
        if start[8:] != b"{" and start.startswith(b"\x80"):
            raise ValueError(
                f"{where} is a pickle, as gensim's save writes, and those can run code. Load it in "
                "gensim, call save_word2vec_format, and read that with load_word2vec_format"
            )
        if len(start) == 9 and start[8:] != b"{" and any(start):
            raise ValueError(
                f"{where} was not written by {kind}.save. For a word2vec or GloVe file, use "
                "KeyedVectors.load_word2vec_format"
            )
        try:
            if mmap and starts_safetensors(start):
                reader = Reader(file, start, os.fstat(file.fileno()).st_size)
                saved = _checkpoint.read(reader, False, "r" if mmap == "r" else "c")
            else:
                file.seek(0)
                saved = serialization.load(file)
        except (RuntimeError, TypeError, Unreadable) as error:
            raise ValueError(f"{where} {str(error).removeprefix('load: the file ')}") from None
    if not isinstance(saved, dict) or set(saved) != {"kind", "version", "state"}:
        raise ValueError(f"{where} is a checkpoint of something else; use tinydnn.load")
    if saved["version"] not in range(1, 1 + (newest := _VERSIONS.get(str(saved["kind"]), 1))):
        raise ValueError(
            f"{where} has format version {saved['version']}, but this tinydnn reads up to "
            f"version {newest}; upgrade tinydnn"
        )
    if saved["kind"] not in list(classes):
        raise ValueError(f"{where} holds a {saved['kind']}; use {saved['kind']}.load")
    return classes[saved["kind"]], saved["state"]


@contextlib.contextmanager
def restoring(path: FilePath) -> Iterator[None]:
    """Blame the file when an object cannot be rebuilt from the state that it held."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)!r} is damaged ({error}); use another copy") from error


def pack(values: Sequence[object]) -> NDArray[np.uint8]:
    """Strings and integers as an array, since a checkpoint's header is too small for millions."""
    text = json.dumps(values, separators=(",", ":"), default=operator.index, ensure_ascii=False)
    return np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)


def unpack(packed: NDArray[np.uint8]) -> list[Any]:
    """The values that were given to `pack`."""
    return list(json.loads(packed.tobytes()))
