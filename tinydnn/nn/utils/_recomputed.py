"""The base of the hooks that compute a module's weight before each call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tinydnn._tensor import Tensor
from tinydnn.nn.parameter import Parameter

if TYPE_CHECKING:
    from tinydnn.nn.modules.module import Module


class Recomputed:
    name: str

    def __call__(self, module: Module, inputs: Any) -> None:
        raise NotImplementedError

    def remove(self, module: Module) -> None:
        raise NotImplementedError

    @classmethod
    def _keys(cls, module: Module, name: str) -> list[object]:
        hooks = module._forward_pre_hooks.items()
        return [key for key, hook in hooks if isinstance(hook, cls) and hook.name == name]

    def _original(self, module: Module) -> Parameter:
        kind = type(self).__name__
        if self._keys(module, self.name):
            raise RuntimeError(f"{kind}: {self.name!r} has this hook already")
        if (weight := module._parameters.get(self.name)) is None:
            raise ValueError(f"{kind}: {type(module).__name__} has no parameter {self.name!r}")
        return weight

    def _install(self, module: Module, parts: Mapping[str, Tensor]) -> None:
        """Replace the parameter by `parts`, each under its suffix."""
        delattr(module, self.name)
        for suffix, part in parts.items():
            if isinstance(part, Parameter):
                module.register_parameter(self.name + suffix, part)
            else:
                module.register_buffer(self.name + suffix, part)
        module.register_forward_pre_hook(self)

    def _restore(self, module: Module, weight: Tensor, suffixes: Sequence[str]) -> None:
        for suffix in ("", *suffixes):
            delattr(module, self.name + suffix)
        module.register_parameter(self.name, Parameter(weight.detach()))

    @classmethod
    def _uninstall(cls, module: Module, name: str) -> None:
        if not (keys := cls._keys(module, name)):
            raise ValueError(f"{type(module).__name__} has no {cls.__name__} on {name!r}")
        hook: Any = module._forward_pre_hooks.pop(keys[0])
        hook.remove(module)
