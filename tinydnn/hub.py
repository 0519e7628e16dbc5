"""Downloading files, and keeping published weights in the folder where PyTorch keeps them."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import http.client
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tqdm import tqdm

import tinydnn

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

_Path = str | os.PathLike[str]
_CHUNK = 1 << 16
_PATIENCE = 60  # seconds of silence after which a connection counts as broken
_chosen_dir: str | None = None


def get_dir() -> str:
    """The cache: what ``set_dir`` chose, else ``$TORCH_HOME/hub``, else ``~/.cache/torch/hub``."""
    if _chosen_dir is not None:
        return _chosen_dir
    default = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.join(os.path.expanduser(os.environ.get("TORCH_HOME", default)), "hub")


def set_dir(d: _Path) -> None:
    """Choose the cache's folder."""
    global _chosen_dir
    _chosen_dir = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: _Path, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Download to `dst`, which appears once it is whole and its SHA-256 starts with `hash_prefix`.

    With a `hash_prefix`, a download that was interrupted goes on from where it stopped.
    """
    _fetch(url, Path(dst).expanduser(), "sha256", hash_prefix, progress)


def load_state_dict_from_url(
    url: str,
    model_dir: _Path | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Load a checkpoint from the cache, downloading it first if it is not there.

    With `check_hash`, the file's name must be like ``name-1a2b3c4d.pth``, where the digits start
    the SHA-256 of the download.
    """
    folder = Path(get_dir(), "checkpoints") if model_dir is None else Path(model_dir).expanduser()
    path = folder / (file_name or os.path.basename(urllib.parse.urlparse(url).path))
    if not path.is_file():
        digits = re.search(r"-([a-f0-9]+)\.", path.name) if check_hash else None
        if check_hash and not digits:
            raise ValueError(f"load_state_dict_from_url: the name {path.name} has no hash to check")
        folder.mkdir(parents=True, exist_ok=True)
        download_url_to_file(url, path, digits[1] if digits else None, progress)
    return tinydnn.load(path, map_location=map_location, weights_only=weights_only)


def _digest(path: _Path, algorithm: str) -> str:
    total = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            total.update(chunk)
    return total.hexdigest()


def _fetch(url: str, path: Path, algorithm: str, expected: str | None, progress: bool) -> None:
    def is_right(file: Path) -> bool:
        return bool(expected and file.is_file() and _digest(file, algorithm).startswith(expected))

    draft = path.with_name(f"{path.name}.partial")
    with _locked(path.parent):
        if is_right(path):  # another process fetched it while this one waited
            return
        # Only a checksum can show that an earlier download's bytes belong to the same file.
        for resumes in (True, False) if expected and draft.exists() else (False,):
            with open(draft, "ab" if resumes else "wb") as file:
                try:
                    _receive(url, file, path.name, bool(expected), progress)
                except BaseException:
                    if not (expected and file.tell()):
                        draft.unlink()
                    raise
            if not expected or is_right(draft):
                draft.replace(path)
                return
        found = _digest(draft, algorithm)
        draft.unlink()
    raise RuntimeError(f"download: the {algorithm} checksum of {url} is {found}, not {expected}")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The ranks of a distributed program all download at once, so they take turns."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _receive(url: str, file: IO[bytes], name: str, reconnects: bool, progress: bool) -> None:
    """Append the rest of `url` to `file`, connecting again while each try gets further."""
    with tqdm(desc=name, unit="B", unit_scale=True, disable=not progress) as bar:
        while True:
            before = file.tell()
            try:
                return _receive_once(url, file, bar)
            except (ConnectionError, TimeoutError, http.client.HTTPException) as error:
                if not reconnects or file.tell() <= before:
                    raise urllib.error.URLError(f"the download of {url} broke: {error}") from None


def _receive_once(url: str, file: IO[bytes], bar: tqdm[Any]) -> None:
    headers = {"User-Agent": "tinydnn"} | (
        {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
    )
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, None, headers), None, _PATIENCE)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == 416 and file.tell():  # nothing lies beyond what has arrived
            return
        raise
    with reply:
        if reply.status != 206 and file.tell():  # the server starts from the beginning
            file.seek(0)
            file.truncate()
        length = reply.headers.get("Content-Length", "")
        total = file.tell() + int(length) if length.isdecimal() else None
        bar.total, bar.n = total, file.tell()
        while chunk := reply.read1(_CHUNK):
            file.write(chunk)
            bar.update(len(chunk))
    if total is not None and file.tell() < total:
        raise ConnectionError(f"only {file.tell()} of {total} bytes arrived")
