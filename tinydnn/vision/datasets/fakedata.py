"""Random images, for trying a program without its data."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import tinydnn
from tinydnn.vision.datasets.vision import VisionDataset, _Transform
from tinydnn.vision.transforms.functional import to_pil_image

__all__ = ["FakeData"]


class FakeData(VisionDataset):
    """PIL images of noise, with random labels. Each depends on ``index + random_offset`` alone."""

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: _Transform = None,
        target_transform: _Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(None, None, transform, target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        if not -self.size <= (index := operator.index(index)) < self.size:
            raise IndexError(f"FakeData: index {index} is out of range for {self.size} images")
        source = tinydnn.Generator().manual_seed(index % self.size + self.random_offset)
        pixels = tinydnn.randint(256, self.image_size, generator=source, dtype=tinydnn.uint8)
        label = tinydnn.randint(self.num_classes, (), generator=source)
        image, target = self._transformed(to_pil_image(pixels), label)
        return image, target.item() if isinstance(
            target, tinydnn.Tensor
        ) and not target.ndim else target
