"""CIFAR-10 and CIFAR-100, whose pickles are read without running any code that they name."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tinydnn.vision.datasets._in_memory import InMemory
from tinydnn.vision.datasets.utils import check_integrity, download_and_extract_archive
from tinydnn.vision.datasets.vision import _Path, _Transform

__all__ = ["CIFAR10", "CIFAR100"]


class _Recorded:
    """Stands for a call of NumPy's in a pickle, and only keeps its arguments and state."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def pixels(self) -> Any:
        _, shape, dtype, column_major, data = self.state
        if dtype.arguments[0] != "u1":
            raise ValueError("its images are not bytes")
        data = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(data, np.uint8).reshape(shape, order="F" if column_major else "C")


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Recorded
        if (module, name) == ("_codecs", "encode"):  # bytes, as Python 3 writes them for Python 2
            return lambda text, encoding: text
        raise pickle.UnpicklingError(f"it names {module}.{name}, which is not plain data")


class CIFAR10(InMemory):
    """Color pictures of 32 by 32 pixels in 10 classes: 50,000 to train and 10,000 to test."""

    base_folder, filename = "cifar-10-batches-py", "cifar-10-python.tar.gz"
    url = f"https://www.cs.toronto.edu/~kriz/{filename}"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list: Sequence[Sequence[str]] = [
        ["data_batch_1", "c99cafc152244af753f735de768cd75f"],
        ["data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"],
        ["data_batch_3", "54ebc095f3ab1f0389bbae665268c751"],
        ["data_batch_4", "634d18415352ddfa80567beed471001a"],
        ["data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"],
    ]
    test_list: Sequence[Sequence[str]] = [["test_batch", "40351d587109b95175f43aff81a1287e"]]
    meta: Mapping[str, str] = {
        "filename": "batches.meta",
        "key": "label_names",
        "md5": "5ff9c542aee3614f3951f8cda6e48888",
    }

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
        if download:
            self.download()
        if not self._check_integrity():
            raise RuntimeError(
                f"{type(self).__name__}: dataset not found or corrupted in "
                f"{Path(self.root, self.base_folder)}; pass download=True"
            )
        parts = [self._read(name) for name, _ in self._parts()]
        planes = np.concatenate([part["data"] for part in parts]).reshape(-1, 3, 32, 32)
        self.data = planes.transpose(0, 2, 3, 1)
        self.targets = [x for part in parts for x in part.get("labels") or part["fine_labels"]]
        self.classes = self._read(self.meta["filename"])[self.meta["key"]]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def download(self) -> None:
        """Fetch and unpack the archive, unless the files are there and whole."""
        if not self._check_integrity():
            download_and_extract_archive(self.url, self.root, None, self.filename, self.tgz_md5)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"

    def _parts(self) -> Sequence[Sequence[str]]:
        return self.train_list if self.train else self.test_list

    def _check_integrity(self) -> bool:
        files = [*self._parts(), (self.meta["filename"], self.meta["md5"])]
        return all(check_integrity(Path(self.root, self.base_folder, x), md5) for x, md5 in files)

    def _read(self, name: str) -> Any:
        with open(path := Path(self.root, self.base_folder, name), "rb") as file:
            try:
                found = _Reader(file, encoding="latin1").load()
                return found | ({"data": found["data"].pixels()} if "data" in found else {})
            except (
                pickle.UnpicklingError,
                EOFError,
                AttributeError,
                TypeError,
                ValueError,
            ) as error:
                raise RuntimeError(f"{type(self).__name__}: cannot read {path}: {error}") from None

    def _labels(self, indices: Sequence[Any]) -> list[Any]:
        return [self.targets[index] for index in indices]


class CIFAR100(CIFAR10):
    """Like CIFAR10, with 100 classes."""

    base_folder, filename = "cifar-100-python", "cifar-100-python.tar.gz"
    url = f"https://www.cs.toronto.edu/~kriz/{filename}"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list: Sequence[Sequence[str]] = [["train", "16019d7e3df5f24257cddd939b257f8d"]]
    test_list: Sequence[Sequence[str]] = [["test", "f0ef6b0ae62326f3e7ffdfab6717acfc"]]
    meta: Mapping[str, str] = {
        "filename": "meta",
        "key": "fine_label_names",
        "md5": "7973b15100ade9c7d40fb424638fde48",
    }
