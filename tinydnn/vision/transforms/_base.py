"""What transforms share: finding the images of a sample, and drawing random numbers."""

from __future__ import annotations

import copy
import enum
import numbers
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from PIL import Image

import tinydnn
from tinydnn import Tensor, nn
from tinydnn.vision.transforms.functional._arguments import dimensions

Params = dict[str, Any]
_NESTS = (tuple, list, dict)


class Transform(nn.Module):
    """Transforms an image, or the images in a sample of tuples, lists and dicts, all alike.

    A subclass defines ``transform``, and ``make_params`` if it makes random choices.
    """

    _transformed_types: ClassVar[tuple[type, ...]] = (Tensor, Image.Image)
    _may_find_nothing: ClassVar[bool] = False

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        """Raise an error if the sample's parts are unsuitable."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        """The choices that all of a sample's images share."""
        return {}

    def transform(self, inpt: Any, params: Params) -> Any:
        """Transform one image."""
        raise NotImplementedError(f"{type(self).__name__} does not define transform")

    def forward(self, *inputs: Any) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        if isinstance(sample, self._transformed_types) and not isinstance(sample, _NESTS):
            self.check_inputs([sample])
            return self.transform(sample, self.make_params([sample]))
        parts = list(leaves(sample))
        self.check_inputs(parts)
        images = images_among(self, parts, self._transformed_types)
        if not images and not self._may_find_nothing:
            kinds = ", ".join(sorted({type(part).__name__ for part in parts}))
            raise TypeError(f"{type(self).__name__}: expected a PIL image or a tensor, got {kinds}")
        params, chosen = self.make_params(images), set(map(id, images))
        return map_leaves(lambda x: self.transform(x, params) if id(x) in chosen else x, sample)

    def extra_repr(self) -> str:
        """The settings."""
        plain = (int, float, str, tuple, list, enum.Enum)
        shown = {k: v for k, v in vars(self).items() if k[0] != "_" and isinstance(v, plain)}
        return ", ".join(f"{name}={value}" for name, value in shown.items() if name != "training")


class Sometimes(Transform):
    """A transform that is applied with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: p must be from 0 to 1, got {p}")
        self.p = p

    def forward(self, *inputs: Any) -> Any:
        if uniform() < self.p:
            return super().forward(*inputs)
        return inputs[0] if len(inputs) == 1 else inputs


def leaves(sample: Any) -> Iterator[Any]:
    if not isinstance(sample, _NESTS):
        yield sample
        return
    for part in sample.values() if isinstance(sample, dict) else sample:
        yield from leaves(part)


def map_leaves(function: Callable[[Any], Any], sample: Any) -> Any:
    if isinstance(sample, dict):
        result = copy.copy(sample)
        result.update((key, map_leaves(function, part)) for key, part in sample.items())
        return result
    if isinstance(sample, (tuple, list)):
        parts = [map_leaves(function, part) for part in sample]
        return getattr(sample, "_make", type(sample))(parts)
    return function(sample)


def images_among(owner: object, parts: list[Any], types: tuple[type, ...]) -> list[Any]:
    """As in torchvision, a tensor is an image only if it is the first and no PIL image is there."""
    tensors = [part for part in parts if isinstance(part, Tensor)]
    others = tensors if any(isinstance(part, Image.Image) for part in parts) else tensors[1:]
    # torchvision would know from its class whether such a tensor came from ToImage.
    if issubclass(Tensor, types) and any(each.ndim > 2 for each in others):
        raise TypeError(
            f"{type(owner).__name__}: tinydnn lacks tv_tensors, so it cannot tell whether a tensor "
            "of three dims or more is an image, a mask or a label, unless it is the sample's first "
            "tensor and only image; pass PIL images, or use transforms.functional on each"
        )
    skipped = set(map(id, others)) - set(map(id, tensors[: len(tensors) - len(others)]))
    return [part for part in parts if isinstance(part, types) and id(part) not in skipped]


def common_size(owner: object, images: list[Any]) -> tuple[int, int]:
    sizes = {dimensions(type(owner).__name__, each)[1:] for each in images}
    if len(sizes) > 1:
        raise ValueError(f"{type(owner).__name__}: the images differ in size: {sorted(sizes)}")
    return sizes.pop()


def uniform(low: float = 0, high: float = 1) -> float:
    """From the default generator, which ``manual_seed`` sets."""
    return low + (high - low) * float(tinydnn.rand(1, dtype=tinydnn.float64).item())


def below(count: int) -> int:
    return int(uniform(0, count))


def interval(
    owner: object, name: str, value: Any, center: float | None = None
) -> tuple[float, float]:
    """(low, high), given both or, if there is a `center`, their distance from it."""
    if center is not None and isinstance(value, numbers.Real):
        ends = [center - float(value), center + float(value)]
    else:
        ends = [] if isinstance(value, numbers.Real) else [float(each) for each in value]
    if len(ends) != 2 or not ends[0] <= ends[1]:
        raise ValueError(f"{type(owner).__name__}: {name} must give a (min, max), got {value!r}")
    return ends[0], ends[1]
