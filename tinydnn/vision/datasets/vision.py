"""The base of image datasets."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tinydnn.utils.data import Dataset

__all__ = ["VisionDataset"]

_Path = str | os.PathLike[str]
_Transform = Callable[..., Any] | None


@dataclass
class _Both:
    transform: _Transform
    target_transform: _Transform

    def __call__(self, input: Any, target: Any) -> tuple[Any, Any]:
        return (
            input if self.transform is None else self.transform(input),
            target if self.target_transform is None else self.target_transform(target),
        )


class VisionDataset(Dataset[Any]):
    """Keeps a root folder, and a transform each for images and labels or `transforms` for both."""

    def __init__(
        self,
        root: _Path | None = None,
        transforms: _Transform = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
    ) -> None:
        if transform is not None or target_transform is not None:
            if transforms is not None:
                raise ValueError(
                    "VisionDataset: give transforms or the two separate ones, not both"
                )
            transforms = _Both(transform, target_transform)
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transforms, self.transform = transforms, transform
        self.target_transform = target_transform

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")

    def extra_repr(self) -> str:
        """More lines for the repr."""
        return ""

    def __repr__(self) -> str:
        facts = {"Number of datapoints": len(self), "Root location": self.root}
        steps = {"Transform": self.transform, "Target transform": self.target_transform}
        lines = [f"{name}: {value}" for name, value in facts.items() if value is not None]
        lines += self.extra_repr().splitlines()
        lines += [f"{name}: {value}" for name, value in steps.items() if value is not None]
        return f"Dataset {type(self).__name__}\n" + textwrap.indent("\n".join(lines), "    ")

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return _Both(self.transform, self.target_transform)(image, target)
