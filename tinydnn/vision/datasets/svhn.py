"""The Street View House Numbers."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tinydnn.vision.datasets._in_memory import InMemory
from tinydnn.vision.datasets.utils import check_integrity, download_url
from tinydnn.vision.datasets.vision import _Path, _Transform

__all__ = ["SVHN"]


class SVHN(InMemory):
    """Color pictures of digits, of 32 by 32 pixels. Its MATLAB files need SciPy."""

    split_list: Mapping[str, Sequence[str]] = {
        split: [
            f"http://ufldl.stanford.edu/housenumbers/{split}_32x32.mat",
            f"{split}_32x32.mat",
            md5,
        ]
        for split, md5 in [
            ("train", "e26dedcc434d2e4c54c9b2d4a06d8373"),
            ("test", "eb5a983be6a315427106f1b164d9cef3"),
            ("extra", "a93ce644f1a588dc4d68dda5feec44a7"),
        ]
    }

    def __init__(
        self,
        root: _Path,
        split: str = "train",
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        if split not in self.split_list:
            raise ValueError(f"SVHN: split must be one of {tuple(self.split_list)}, got {split!r}")
        self.split, (self.url, self.filename, self.file_md5) = split, self.split_list[split]
        read = importlib.import_module("scipy.io").loadmat
        if download:
            self.download()
        if not check_integrity(path := Path(self.root, self.filename), self.file_md5):
            raise RuntimeError(f"SVHN: {path} is not found or corrupted; pass download=True")
        found = read(path)
        self.data = np.ascontiguousarray(found["X"].transpose(3, 2, 0, 1))
        self.labels = found["y"].ravel().astype(np.int64) % 10  # the files call zero 10

    def download(self) -> None:
        """Fetch the split's file, unless it is there and whole."""
        download_url(self.url, self.root, self.filename, self.file_md5)

    def extra_repr(self) -> str:
        return f"Split: {self.split}"

    def _channels_last(self, images: Any) -> Any:
        return np.moveaxis(images, -3, -1)

    def _labels(self, indices: Sequence[Any]) -> list[Any]:
        return [int(self.labels[index]) for index in indices]
