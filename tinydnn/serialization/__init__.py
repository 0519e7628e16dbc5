"""Saving checkpoints, and loading both those and PyTorch's."""

from __future__ import annotations

import codecs
import io
import os
import pickle
import stat
from collections.abc import Callable, Mapping
from typing import IO, Any

from tinydnn._types import Device, check_device
from tinydnn.serialization import _checkpoint, _shards
from tinydnn.serialization._checkpoint import File
from tinydnn.serialization._safe_globals import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from tinydnn.serialization._safetensors import (
    START_BYTES,
    NotAllowed,
    Reader,
    Unreadable,
    damaged,
    read_up_to,
    starts_safetensors,
    truncated,
)

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]


class _Refusal(pickle.UnpicklingError, RuntimeError):
    """PyTorch raises the first of these, and ``load`` the second for any other bad file."""


def save(
    obj: object,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 4,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Save a tensor, a state dict, a module or a nested checkpoint to a path or a binary file.

        tinydnn.save({"model": model.state_dict(), "epoch": 3}, "run.safetensors")

    The format is safetensors, whatever the file's extension, so ``torch.load`` cannot read it. Only
    objects that are neither tensors nor plain data, such as whole modules, are pickled. Saving to a
    path is atomic: an interrupted save leaves the old file intact. Values are written a block at a
    time, so saving needs only a few megabytes of extra memory.
    """
    _check_arguments("save", f, "write", pickle_module)
    if pickle_protocol not in (-1, *range(2, pickle.HIGHEST_PROTOCOL + 1)):
        raise ValueError(
            f"save: pickle_protocol must be from 2 to {pickle.HIGHEST_PROTOCOL}, got "
            f"{pickle_protocol!r}"
        )
    _checkpoint.write(obj, f, pickle_protocol)


def load(
    f: File,
    map_location: Device | Mapping[str, Device] | Callable[..., object] = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Load a file that ``save`` or ``torch.save`` wrote, or any other safetensors file.

        model.load_state_dict(tinydnn.load("weights.pt"))

    `f` is a path or a binary file. A path may also name the index of a sharded checkpoint, or its
    folder. A safetensors file from another library gives a dict of tensors. All tensors are loaded
    on the CPU. A file that does not match its checksums raises a RuntimeError.

    By default, loading runs no code from the file, and refuses pickled objects such as whole
    modules. To load those, allow their classes with ``serialization.safe_globals``, or pass
    ``weights_only=False`` if you trust the file. `encoding` is for strings that Python 2 wrote, and
    `mmap` is ignored.
    """
    _check_arguments("load", f, "read", pickle_module)
    if not callable(map_location):
        places = map_location.values() if isinstance(map_location, Mapping) else [map_location]
        for place in places:
            check_device(place)
    codecs.lookup(encoding)
    if isinstance(f, (str, os.PathLike)) and os.path.isdir(f):
        f = _shards.find_in(os.fspath(f))
    return _load(f, _is_trusted(weights_only), encoding, may_be_index=True)


def _is_trusted(weights_only: bool | None) -> bool:
    """PyTorch's two variables serve programs that cannot be edited. The safer one wins."""
    never, by_default = (
        os.environ.get(f"TORCH_FORCE_{name}_LOAD", "").lower() in ("1", "y", "yes", "true")
        for name in ("WEIGHTS_ONLY", "NO_WEIGHTS_ONLY")
    )
    return not never and (by_default if weights_only is None else not weights_only)


def _check_arguments(op: str, f: object, method: str, pickle_module: object) -> None:
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, method):
        raise TypeError(f"{op}: f must be a path or a binary file, got {type(f).__name__}")
    if hasattr(f, "encoding"):
        raise TypeError(f"{op}: the file is open for text; open it with mode '{method[0]}b'")
    if pickle_module not in (None, pickle):
        raise ValueError(f"{op}: pickle_module can only be Python's pickle, got {pickle_module!r}")


def _load(f: File, trusted: bool, encoding: str, may_be_index: bool = False) -> Any:
    name = repr(os.fspath(f)) if isinstance(f, (str, os.PathLike)) else "the file"
    try:
        if not isinstance(f, (str, os.PathLike)):
            return _read(f, _remaining(f), trusted, encoding)
        with open(f, "rb") as file:
            path, status = os.fsdecode(f), os.fstat(file.fileno())
            is_json = path.endswith(".json") and not starts_safetensors(file.peek()[:START_BYTES])
            if may_be_index and is_json and file.peek().lstrip()[:1] == b"{":
                folder = os.path.dirname(path)
                return _shards.read(file, folder, lambda shard: _load(shard, trusted, encoding))
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
            return _read(file, size, trusted, encoding)
    except Unreadable as error:
        kind = _Refusal if isinstance(error, NotAllowed) else RuntimeError
        raise kind(f"load: {name} {error}") from error.__cause__


def _remaining(file: IO[bytes]) -> int | None:
    """The bytes that are left to read, where that is cheap to learn."""
    if type(file) is not io.BytesIO:
        return None
    position = file.tell()
    return file.seek(0, io.SEEK_END) - file.seek(position)


def _read(file: IO[bytes], size: int | None, trusted: bool, encoding: str) -> Any:
    start = read_up_to(file, START_BYTES)
    if starts_safetensors(start):
        return _checkpoint.read(Reader(file, start, size), trusted)
    if len(start) < START_BYTES:
        raise truncated(len(start))
    if not any(start):
        raise damaged("it starts with zeros")
    from tinydnn.serialization import _torch_files

    return _torch_files.read(file, start, trusted, encoding)
