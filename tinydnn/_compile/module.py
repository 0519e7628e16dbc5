"""A compiled module: another handle on the same module, whose calls are replayed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tinydnn.nn.modules.module import Module


class CompiledModule(Module):
    """It shares the original's attributes, so parameters keep their names and both see changes."""

    __slots__ = ("_orig_mod", "_step")  # the first is PyTorch's name
    _orig_mod: Any
    _step: Callable[..., Any]

    def __init__(self, module: Module, step: Callable[..., Any]) -> None:
        for name, value in (("__dict__", vars(module)), ("_orig_mod", module), ("_step", step)):
            object.__setattr__(self, name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._step(*args, **kwargs)

    forward = __call__

    def train(self, mode: bool = True) -> CompiledModule:
        self._orig_mod.train(mode)
        return self

    @property
    def __wrapped__(self) -> Any:
        return self._orig_mod

    def __getattr__(self, name: str) -> Any:
        return getattr(self._orig_mod, name)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __iter__(self) -> Any:
        return iter(self._orig_mod)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModule, (self._orig_mod, self._step)

    def __repr__(self) -> str:
        return repr(self._orig_mod)

    def _repr_html_(self) -> str:
        return str(self._orig_mod._repr_html_())
