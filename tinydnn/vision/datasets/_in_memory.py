"""Datasets whose images are one array, which a DataLoader can read a batch at a time."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

import tinydnn
from tinydnn import Tensor
from tinydnn.utils.data._batches import ReadsBatches
from tinydnn.vision.datasets.vision import VisionDataset
from tinydnn.vision.transforms._batches import is_quick, transform_batch


class InMemory(VisionDataset, ReadsBatches):
    """Nothing is cached, so a program may edit or replace `data`, the labels and the transforms."""

    data: Any

    def _channels_last(self, images: Any) -> Any:
        """One of `data`'s images, or several, as Pillow orders their dims."""
        return images

    def _labels(self, indices: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        pixels = self._channels_last(_as_array(self.data[index]))
        if pixels.dtype != np.uint8:
            raise TypeError(f"{type(self).__name__}: data must stay uint8, got {pixels.dtype}")
        return self._transformed(Image.fromarray(pixels), self._labels([index])[0])

    def _read_batch(self, indices: Sequence[Any]) -> list[Any]:
        data, images = _as_array(self.data), None
        if isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.ndim in (3, 4):
            rows = list(map(operator.index, indices))
            if self._channels_last(data).shape[3:] in ((), (3,)):  # gray, or RGB
                images = transform_batch(self.transform, lambda: self._gathered(data, rows))
        if images is None:
            return [self[index] for index in indices]
        labels: Any = self._labels(rows)
        if self.target_transform is not None:
            labels = map(self.target_transform, labels)
        return list(zip(images, labels, strict=True))

    def _batches_are_quick(self) -> bool:
        return is_quick(self.transform) and self.target_transform is None

    def _gathered(self, data: Any, rows: list[int]) -> Tensor:
        images = tinydnn.from_numpy(self._channels_last(data[rows]))
        return images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2).contiguous()


def _as_array(values: Any) -> Any:
    return values.numpy() if isinstance(values, Tensor) else values
