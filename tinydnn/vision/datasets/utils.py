"""Downloading a dataset's archives, checking them and unpacking them."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import shutil
import stat
import tarfile
import urllib.parse
import zipfile
from pathlib import Path
from typing import Any

from tinydnn.hub import _digest, _fetch
from tinydnn.vision.datasets.vision import _Path

__all__ = [
    "calculate_md5", "check_integrity", "download_and_extract_archive", "download_url",
    "extract_archive",
]  # fmt: skip

_COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def calculate_md5(fpath: _Path) -> str:
    """A file's MD5 checksum."""
    return _digest(fpath, "md5")


def check_integrity(fpath: _Path, md5: str | None = None) -> bool:
    """Whether the file exists and, if `md5` is given, has that checksum."""
    return os.path.isfile(fpath) and (md5 is None or calculate_md5(fpath) == md5)


def download_url(
    url: str, root: _Path, filename: _Path | None = None, md5: str | None = None
) -> None:
    """Download a file into `root`, unless it is there. With `md5`, a broken download is resumed."""
    if not check_integrity(path := _destination(url, root, filename), md5):
        path.parent.mkdir(parents=True, exist_ok=True)
        _fetch(url, path, "md5", md5, True)


def download_and_extract_archive(
    url: str,
    download_root: _Path,
    extract_root: _Path | None = None,
    filename: _Path | None = None,
    md5: str | None = None,
    remove_finished: bool = False,
) -> None:
    """``download_url`` and then ``extract_archive``."""
    download_url(url, download_root, filename, md5)
    path = _destination(url, download_root, filename)
    extract_archive(path, download_root if extract_root is None else extract_root, remove_finished)


def extract_archive(
    from_path: _Path, to_path: _Path | None = None, remove_finished: bool = False
) -> str:
    """Unpack a tar, zip, gz, bz2 or xz file, by default beside itself, and say where it went.

    Links, devices and names that lead out of the folder are refused. Each file appears once whole.
    """
    path = Path(from_path)
    result = folder = path.parent if to_path is None else Path(to_path).expanduser()
    if ".tar" in path.suffixes[-2:] or path.suffix in (".tgz", ".tbz", ".tbz2"):
        with tarfile.open(path) as tar:
            for member in tar:
                _check_kind(path, member.name, member.isfile() or member.isdir())
                _unpack(tar.extractfile(member), folder, member.name)
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                _check_kind(path, entry.filename, not stat.S_ISLNK(entry.external_attr >> 16))
                with archive.open(entry) as source:
                    _unpack(None if entry.is_dir() else source, folder, entry.filename)
    elif path.suffix in _COMPRESSIONS:
        with _COMPRESSIONS[path.suffix](path) as source:
            _unpack(source, folder, path.stem)
        result = folder / path.stem
    else:
        raise RuntimeError(f"extract_archive: {path} is not a tar, zip, gz, bz2 or xz file")
    if remove_finished:
        path.unlink()
    return str(result)


def _destination(url: str, root: _Path, filename: _Path | None) -> Path:
    return Path(root).expanduser() / (filename or os.path.basename(urllib.parse.urlparse(url).path))


def _check_kind(archive: Path, name: str, is_plain: bool) -> None:
    if not is_plain:
        raise RuntimeError(f"extract_archive: {name!r} in {archive} is not a file or a folder")


def _unpack(source: Any, folder: Path, name: str) -> None:
    """Write a stream to the file `name` below `folder`, or without a stream make that folder."""
    if os.path.isabs(name) or ".." in Path(name).parts:
        raise RuntimeError(f"extract_archive: the name {name!r} leads out of {folder}")
    path = folder / name
    (path if source is None else path.parent).mkdir(parents=True, exist_ok=True)
    if source is None:
        return
    draft = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(draft, "xb") as file:
            shutil.copyfileobj(source, file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
