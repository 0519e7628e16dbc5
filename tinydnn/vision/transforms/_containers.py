"""Transforms made of others."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tinydnn
from tinydnn.vision.transforms._base import Sometimes, Transform, uniform

Step = Callable[..., Any]


def in_turn(steps: Iterable[Step], inputs: tuple[Any, ...]) -> Any:
    several = len(inputs) != 1
    sample = inputs if several else inputs[0]
    for step in steps:
        sample = step(*sample) if several else step(sample)
    return sample


class Compose:
    """Applies transforms one after another."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for step in self.transforms:
            img = step(img)
        return img

    def __repr__(self) -> str:
        lines = "".join(f"    {line}\n" for x in self.transforms for line in repr(x).splitlines())
        return f"{type(self).__name__}(\n{lines})"


class Lambda:
    """A function as a transform."""

    def __init__(self, lambd: Step) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda: expected a function, got {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class RandomApply(Sometimes):
    """Applies all of the transforms with probability `p`, and otherwise none."""

    def __init__(self, transforms: Iterable[Step], p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def forward(self, *inputs: Any) -> Any:
        return in_turn(self.transforms if uniform() < self.p else (), inputs)


class RandomChoice(Transform):
    """Applies one of the transforms, chosen with weights `p`."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        super().__init__()
        weights = [1.0] * len(transforms) if p is None else list(p)
        if len(weights) != len(transforms) or sum(weights) <= 0 or min(weights) < 0:
            raise ValueError(f"RandomChoice: cannot choose among {len(transforms)} with p={p}")
        self.transforms, self.p = transforms, p

    def forward(self, *inputs: Any) -> Any:
        ends = list(
            itertools.accumulate([1.0] * len(self.transforms) if self.p is None else self.p)
        )
        return self.transforms[bisect.bisect(ends[:-1], uniform(0, ends[-1]))](*inputs)


class RandomOrder(Transform):
    """Applies the transforms in a random order."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        super().__init__()
        self.transforms = transforms

    def forward(self, *inputs: Any) -> Any:
        order = tinydnn.randperm(len(self.transforms)).tolist()
        return in_turn([self.transforms[place] for place in order], inputs)
