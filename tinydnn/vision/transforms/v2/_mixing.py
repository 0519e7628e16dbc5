"""Mixing each image of a batch with the one before it, and their labels likewise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinydnn import Tensor
from tinydnn.nn.functional import one_hot
from tinydnn.vision.transforms._base import Transform, below, images_among, leaves, map_leaves


class _Mixing(Transform):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: Callable[[Any], Tensor] | str = "default",
    ) -> None:
        super().__init__()
        if alpha <= 0 or not (labels_getter == "default" or callable(labels_getter)):
            raise ValueError(
                f"{type(self).__name__}: needs a positive alpha, and a function or 'default' as "
                f"labels_getter, got {alpha} and {labels_getter!r}"
            )
        self.alpha, self.num_classes = float(alpha), num_classes
        self._labels_getter = labels_getter if callable(labels_getter) else _find_labels

    def forward(self, *inputs: Any) -> Any:
        name, sample = type(self).__name__, inputs[0] if len(inputs) == 1 else inputs
        labels = self._labels_getter(sample)
        found = images_among(self, [x for x in leaves(sample) if x is not labels], (Tensor,))
        if not isinstance(labels, Tensor) or not found or found[0].ndim != 4:
            raise ValueError(f"{name}: expected a batch of images and a tensor of their labels")
        if labels.ndim == 1 and self.num_classes is None:
            raise ValueError(f"{name}: labels that are class indices need num_classes")
        images, shares = found[0], labels
        if labels.ndim == 1 and self.num_classes:
            shares = one_hot(labels, self.num_classes)
        if not shares.ndim or shares.shape != (len(images), self.num_classes or shares.shape[-1]):
            raise ValueError(
                f"{name}: labels of shape {tuple(labels.shape)} do not fit {len(images)} images "
                f"and num_classes={self.num_classes}"
            )
        kept = float(np.random.default_rng(below(2**53)).beta(self.alpha, self.alpha))
        mixed, kept = self._mix(images, kept)
        results = {id(images): mixed, id(labels): _blend(shares, kept)}
        return map_leaves(lambda part: results.get(id(part), part), sample)

    def _mix(self, images: Tensor, kept: float) -> tuple[Tensor, float]:
        """The mixed images, and the share of each that really stayed its own."""
        raise NotImplementedError


def _find_labels(sample: Any) -> Any:
    """The second part of a sample, or the entry of a dict whose key is like "labels"."""
    found = sample[1] if isinstance(sample, (tuple, list)) and len(sample) > 1 else sample
    if not isinstance(found, dict):
        return found
    keys = {str(key).lower(): value for key, value in found.items()}
    return keys.get("labels", next((value for key, value in keys.items() if "label" in key), None))


def _blend(batch: Tensor, kept: float) -> Tensor:
    return batch * kept + batch.roll(1, 0) * (1 - kept)


class MixUp(_Mixing):
    """Blends pairs of images, by a share drawn from Beta(alpha, alpha) (Zhang and others, 2017)."""

    def _mix(self, images: Tensor, kept: float) -> tuple[Tensor, float]:
        if not images.is_floating_point():
            raise TypeError(f"MixUp: expected floating-point images, got {images.dtype}")
        return _blend(images, kept), kept


class CutMix(_Mixing):
    """Pastes a random rectangle of each image into the next (Yun and others, 2019)."""

    def _mix(self, images: Tensor, kept: float) -> tuple[Tensor, float]:
        def span(size: int) -> slice:
            middle, half = below(size), int(size * math.sqrt(1 - kept) / 2)
            return slice(max(middle - half, 0), middle + half)

        box, mixed = (..., *map(span, images.shape[-2:])), images.clone()
        mixed[box] = patch = images[box].roll(1, 0)
        return mixed, 1 - patch.numel() / images.numel()
