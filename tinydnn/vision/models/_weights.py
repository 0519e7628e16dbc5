"""Published weights, and the functions that build a model with or without them."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from tinydnn import Tensor, hub, nn
from tinydnn.vision.transforms import v2

_Model = TypeVar("_Model", bound=nn.Module, covariant=True)
_SOURCE = "https://download.pytorch.org/models/"
_BUILDERS: dict[str, tuple[Builder[nn.Module], type[WeightsEnum]]] = {}


class Weights(NamedTuple):
    file: str
    resize_size: int = 256


class WeightsEnum(enum.Enum):
    """The sets of weights, trained on ImageNet's 1,000 classes, that one model has."""

    @property
    def url(self) -> str:
        """Where the file is published."""
        return f"{_SOURCE}{self.value.file}"

    def get_state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """The weights, from the cache. The arguments are ``hub.load_state_dict_from_url``'s."""
        state: dict[str, Tensor] = hub.load_state_dict_from_url(self.url, *args, **kwargs)
        return state

    def transforms(self, *, antialias: bool | None = True) -> v2.Compose:
        """The preparation that these weights expect, of a PIL image or a tensor."""
        resize = v2.Resize(self.value.resize_size, antialias=antialias)
        colors = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        return v2.Compose(
            [resize, v2.CenterCrop(224), v2.ToImage(), v2.ConvertImageDtype(), colors]
        )

    def __repr__(self) -> str:
        return str(self)


class Builder(Protocol[_Model]):
    def __call__(
        self,
        pretrained: bool = False,
        progress: bool = True,
        *,
        weights: WeightsEnum | str | bool | None = None,
        **kwargs: Any,
    ) -> _Model: ...


def builder(kind: type[WeightsEnum], make: Callable[..., _Model], **fixed: int) -> Builder[_Model]:
    """The function that has the name of `kind`, such as ``resnet18`` for ``ResNet18_Weights``."""
    name = kind.__name__.removesuffix("_Weights").lower()

    def build(
        pretrained: bool = False,
        progress: bool = True,
        *,
        weights: WeightsEnum | str | bool | None = None,
        **kwargs: Any,
    ) -> _Model:
        """A new model, with `weights` if they are given. The keywords are its class's.

        `weights` is a member of the model's enum or its name, such as "DEFAULT". The old spelling
        ``pretrained=True`` means "IMAGENET1K_V1".
        """
        if pretrained and weights is not None:
            raise ValueError(f"{name}: give either weights or pretrained, not both")
        chosen = _member(kind, pretrained or weights)
        needed = fixed | ({"num_classes": 1000} if chosen else {})
        for key, value in needed.items():
            if kwargs.setdefault(key, value) != value:
                raise ValueError(f"{name}: {key} must be {value} here, got {kwargs[key]}")
        state = chosen and chosen.get_state_dict(progress=progress, check_hash=True)
        model = make(**kwargs)
        if state is not None:
            model.load_state_dict(state)
        return model

    build.__name__ = build.__qualname__ = name
    build.__module__ = kind.__module__
    _BUILDERS[name] = build, kind
    return build


def _member(kind: type[WeightsEnum], weights: object) -> WeightsEnum | None:
    if weights is None or isinstance(weights, bool):
        return kind["IMAGENET1K_V1"] if weights else None
    found = kind.__members__.get(str(weights).removeprefix(f"{kind.__name__}."))
    if found is None:
        raise ValueError(f"{kind.__name__} has {', '.join(kind.__members__)}, not {weights!r}")
    return found


def _entry(name: str) -> tuple[Builder[nn.Module], type[WeightsEnum]]:
    if name.lower() not in _BUILDERS:
        raise ValueError(f"tinydnn lacks the model {name}; it has {', '.join(list_models())}")
    return _BUILDERS[name.lower()]


def list_models() -> list[str]:
    """The names that ``get_model`` takes."""
    return sorted(_BUILDERS)


def get_model(name: str, **config: Any) -> nn.Module:
    """Build the model of this name. The keywords are its function's."""
    return _entry(name)[0](**config)


def get_model_weights(name: str | Callable[..., nn.Module]) -> type[WeightsEnum]:
    """The enum of a model's weights, given its name or its function."""
    return _entry(name if isinstance(name, str) else name.__name__)[1]


def get_weight(name: str) -> WeightsEnum | None:
    """The weights of a full name, such as "ResNet50_Weights.IMAGENET1K_V2"."""
    return _member(get_model_weights(name.partition("_Weights.")[0]), name)
