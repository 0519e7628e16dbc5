"""Datasets of files, with a folder for each class."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image

from tinydnn.vision.datasets.vision import VisionDataset, _Path, _Transform

__all__ = [
    "IMG_EXTENSIONS", "DatasetFolder", "ImageFolder", "default_loader", "find_classes",
    "has_file_allowed_extension", "is_image_file", "make_dataset", "pil_loader",
]  # fmt: skip

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_Extensions = str | Sequence[str]
_Test = Callable[[str], bool] | None


def has_file_allowed_extension(filename: str, extensions: _Extensions) -> bool:
    """Whether the name, in lower case, ends with one of the extensions."""
    return filename.lower().endswith(extensions if isinstance(extensions, str) else (*extensions,))


def is_image_file(filename: str) -> bool:
    """Whether the name has one of ``IMG_EXTENSIONS``."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def pil_loader(path: _Path) -> Image.Image:
    """An image file as an RGB image."""
    with open(path, "rb") as file:
        image = Image.open(file)
        try:
            return image.convert("RGB")
        except OSError as error:  # Pillow does not say which of a dataset's files it was
            raise OSError(f"cannot read {path}: {error}") from None


default_loader = pil_loader


def find_classes(directory: _Path) -> tuple[list[str], dict[str, int]]:
    """The sorted names of the folders in `directory`, and the label of each."""
    with os.scandir(directory) as entries:
        classes = sorted(entry.name for entry in entries if entry.is_dir())
    if not classes:
        raise FileNotFoundError(f"find_classes: {directory} needs a subfolder for each class")
    return classes, {name: label for label, name in enumerate(classes)}


def make_dataset(
    directory: _Path,
    class_to_idx: dict[str, int] | None = None,
    extensions: _Extensions | None = None,
    is_valid_file: _Test = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """(path, label) for each file below a class's folder that has an extension or is valid."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("make_dataset: give either extensions or is_valid_file")
    directory = os.path.expanduser(directory)
    labels = find_classes(directory)[1] if class_to_idx is None else class_to_idx
    if not labels:
        raise ValueError("make_dataset: class_to_idx has no classes")
    wanted = is_valid_file or (lambda path: has_file_allowed_extension(path, extensions or ()))
    samples, empty = [], []
    for name, label in sorted(labels.items()):
        tree = sorted(os.walk(os.path.join(directory, name), followlinks=True))
        paths = (os.path.join(folder, file) for folder, _, files in tree for file in sorted(files))
        samples += (found := [(path, label) for path in paths if wanted(path)])
        empty += [] if found else [name]
    if empty and not allow_empty:
        raise FileNotFoundError(
            f"make_dataset: {directory} has no valid file for the classes {', '.join(empty)}"
            + (f"; the extensions are {extensions}" if extensions else "")
        )
    return samples


class DatasetFolder(VisionDataset):
    """The files in ``root/<class>/``, each read by `loader`. Classes count in sorted order."""

    def __init__(
        self,
        root: _Path,
        loader: Callable[[str], Any],
        extensions: _Extensions | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
        is_valid_file: _Test = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.targets = [sample[1] for sample in self.samples]

    make_dataset = staticmethod(make_dataset)

    def find_classes(self, directory: _Path) -> tuple[list[str], dict[str, int]]:
        """The classes and their labels. Override it to take only some of the folders."""
        return find_classes(directory)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._transformed(self.loader(path), label)


class ImageFolder(DatasetFolder):
    """The image files in ``root/<class>/``, as RGB images."""

    def __init__(
        self,
        root: _Path,
        transform: _Transform = None,
        target_transform: _Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: _Test = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples
