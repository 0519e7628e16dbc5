"""Replacing a file atomically."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import IO


@contextlib.contextmanager
def replacing(path: str, op: str = "save") -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block has ended without an exception."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"{op}: the folder of {path!r} does not exist")
    draft = os.path.join(folder, f".tinydnn-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)
