"""The base of modules that only apply a function with fixed settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from tinydnn._tensor import Tensor
from tinydnn.nn.modules.module import Module


class Stateless(Module):
    """Passes each setting to the function by name. Settings are attributes, and may be changed."""

    _function: ClassVar[Callable[..., Tensor]]

    def __init_subclass__(
        cls, function: Callable[..., Tensor] | None = None, **options: Any
    ) -> None:
        super().__init_subclass__(**options)
        if function:
            cls._function = staticmethod(function)

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._settings = tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def _apply_function(self, *inputs: Tensor) -> Tensor:
        settings = {}
        for name in self._settings:  # a comprehension would cost as much as a small op
            settings[name] = getattr(self, name)
        return type(self)._function(*inputs, **settings)

    def forward(self, input: Tensor) -> Tensor:
        return self._apply_function(input) if self._settings else type(self)._function(input)

    def extra_repr(self) -> str:
        settings = ((name, getattr(self, name)) for name in self._settings)
        return ", ".join(
            f"{name}={value!r}"
            for name, value in settings
            if value is not None and value is not False and not isinstance(value, Tensor)
        )


def alias(setting: str) -> Any:
    """PyTorch's name for a setting that the function takes under another."""
    return property(
        lambda module: getattr(module, setting),
        lambda module, value: setattr(module, setting, value),
        doc="The setting of this name.",
    )
