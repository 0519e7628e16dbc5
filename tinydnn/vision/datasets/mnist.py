"""MNIST, and the datasets that share its file format."""

from __future__ import annotations

import gzip
import math
import operator
import os
import string
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tinydnn
from tinydnn import Tensor
from tinydnn.vision.datasets._in_memory import InMemory
from tinydnn.vision.datasets.utils import _unpack, download_and_extract_archive, download_url
from tinydnn.vision.datasets.vision import _Path, _Transform

__all__ = ["EMNIST", "KMNIST", "MNIST", "FashionMNIST", "read_image_file", "read_label_file"]


def read_image_file(path: _Path) -> Tensor:
    """An IDX file of images, gzipped or not, as a (count, height, width) uint8 tensor."""
    return _read_idx(Path(path), 3)


def read_label_file(path: _Path) -> Tensor:
    """An IDX file of labels, gzipped or not, as an int64 tensor."""
    return _read_idx(Path(path), 1).long()


def _read_idx(path: Path, dims: int) -> Tensor:
    """The file holds a type and a rank, the sizes, and then the data."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        data = b""
    start = 4 + 4 * dims
    shape = [int.from_bytes(data[at : at + 4], "big") for at in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, dims]) or len(data) - start != math.prod(shape):
        raise RuntimeError(
            f"{path} is not a whole IDX file of bytes with {dims} dims; delete and download it"
        )
    return tinydnn.tensor(np.frombuffer(data, np.uint8, offset=start).reshape(shape))


def _resources(*checksums: str) -> list[tuple[str, str]]:
    kinds = ("images-idx3", "labels-idx1")
    names = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in kinds]
    return list(zip(names, checksums, strict=True))


class MNIST(InMemory):
    """Handwritten digits of 28 by 28 pixels: 60,000 to train and 10,000 to test."""

    mirrors: Sequence[str] = [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    ]
    resources = _resources(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c",
    )  # fmt: skip
    classes: Sequence[str] = [
        "0 - zero", "1 - one", "2 - two", "3 - three", "4 - four", "5 - five", "6 - six",
        "7 - seven", "8 - eight", "9 - nine",
    ]  # fmt: skip
    training_file, test_file = "training.pt", "test.pt"

    def __init__(
        self,
        root: _Path,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.train = train
        saved = [Path(self.processed_folder, name) for name in (self.test_file, self.training_file)]
        if all(path.is_file() for path in saved):  # as early releases of torchvision left it
            self.data, self.targets = tinydnn.load(saved[bool(train)])
            return
        if download:
            self.download()
        if not self._check_exists():
            raise RuntimeError(
                f"{type(self).__name__}: dataset not found in {self.raw_folder}; pass download=True"
            )
        self.data, self.targets = self._load_data()

    @property
    def raw_folder(self) -> str:
        """Where the IDX files are."""
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def processed_folder(self) -> str:
        """Where early releases of torchvision saved the tensors."""
        return os.path.join(self.root, type(self).__name__, "processed")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return {name: label for label, name in enumerate(self.classes)}

    train_data = test_data = property(lambda self: self.data, doc="An old name for `data`.")
    train_labels = test_labels = property(
        lambda self: self.targets, doc="An old name for `targets`."
    )

    def download(self) -> None:
        """Fetch and unpack the files that are missing, from the first mirror that works."""
        for name, md5 in self.resources:
            if Path(self.raw_folder, name.removesuffix(".gz")).is_file():
                continue
            failures = []
            for mirror in self.mirrors:
                try:
                    download_and_extract_archive(mirror + name, self.raw_folder, md5=md5)
                    break
                except (OSError, RuntimeError) as error:
                    failures.append(f"\n  {mirror}: {error}")
            else:
                raise RuntimeError(
                    f"{type(self).__name__}: cannot download {name} to {self.raw_folder}"
                    + "".join(failures)
                )

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"

    def _prefix(self) -> str:
        return "train" if self.train else "t10k"

    def _files(self) -> list[Path]:
        kinds = ("images-idx3", "labels-idx1")
        paths = [Path(self.raw_folder, f"{self._prefix()}-{kind}-ubyte") for kind in kinds]
        return [path if path.is_file() else path.with_suffix(".gz") for path in paths]

    def _check_exists(self) -> bool:
        return all(path.is_file() for path in self._files())

    def _load_data(self) -> tuple[Any, Any]:
        images, labels = self._files()
        data, targets = read_image_file(images), read_label_file(labels)
        if len(data) != len(targets):
            raise RuntimeError(
                f"{self.raw_folder} has {len(data)} images for {len(targets)} labels"
            )
        return data, targets

    def _labels(self, indices: Sequence[Any]) -> list[Any]:
        targets = self.targets.numpy() if isinstance(self.targets, Tensor) else self.targets
        return [int(targets[operator.index(index)]) for index in indices]


class FashionMNIST(MNIST):
    """Pictures of clothes, in MNIST's sizes and format."""

    mirrors: Sequence[str] = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = _resources(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310",
    )  # fmt: skip
    classes: Sequence[str] = [
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
        "Ankle boot",
    ]  # fmt: skip


class KMNIST(MNIST):
    """Cursive Japanese characters, in MNIST's sizes and format."""

    mirrors: Sequence[str] = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources = _resources(
        "bdb82020997e1d708af4cf47b453dcf7", "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7", "7320c461ea6c1c855c0b718fb2a4b134",
    )  # fmt: skip
    classes: Sequence[str] = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


class EMNIST(MNIST):
    """Handwritten letters and digits. `split` is one of `splits`; the keywords are MNIST's."""

    url = "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip"
    md5 = "58c8d27c78d21e728a6bc7b3cc06412e"
    splits = ("byclass", "bymerge", "balanced", "letters", "digits", "mnist")

    def __init__(self, root: _Path, split: str, **kwargs: Any) -> None:
        if split not in self.splits:
            raise ValueError(f"EMNIST: split must be one of {self.splits}, got {split!r}")
        self.split = split
        self.training_file, self.test_file = f"training_{split}.pt", f"test_{split}.pt"
        super().__init__(root, **kwargs)
        # Two splits count a small letter as its capital wherever they look alike.
        small = string.ascii_lowercase if split == "byclass" else "abdefghnqrt"
        if split == "letters":
            self.classes = ["N/A", *string.ascii_lowercase]
        elif split in ("digits", "mnist"):
            self.classes = list(string.digits)
        else:
            self.classes = list(string.digits + string.ascii_uppercase + small)

    def download(self) -> None:
        """Fetch the archive and unpack all splits, unless this one is there."""
        if self._check_exists():
            return
        download_url(self.url, self.raw_folder, "gzip.zip", self.md5)
        with zipfile.ZipFile(Path(self.raw_folder, "gzip.zip")) as archive:
            for name in archive.namelist():
                if name.endswith(".gz"):
                    with archive.open(name) as packed, gzip.open(packed) as source:
                        _unpack(source, Path(self.raw_folder), Path(name).stem)

    def _prefix(self) -> str:
        return f"emnist-{self.split}-{'train' if self.train else 'test'}"
