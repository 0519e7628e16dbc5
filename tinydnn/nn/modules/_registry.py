"""A module's ``_parameters``, ``_buffers`` and ``_modules``, and reading them as attributes.

PyTorch finds ``self.weight`` through ``__getattr__``, which takes about a microsecond, and merely
defining that method slows every other attribute. Here a registry copies each change into its
module's ``__dict__``, so a member is read as any attribute is. Only where that cannot work does a
class get a ``__getattr__``.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

REGISTRIES = ("_parameters", "_buffers", "_modules")  # in the order in which a name is looked up

_ABSENT: Any = object()
_Member = TypeVar("_Member")


class Registry(dict[str, Any]):
    """A dict whose items are also attributes of the modules that own it.

    A shallow copy of a module is a second owner. Owners are held weakly, so that a model is freed
    as soon as it is dropped.
    """

    __slots__ = ("owners",)

    def __init__(self, *items: Any, **named: Any) -> None:
        super().__init__(*items, **named)
        self.owners: list[weakref.ref[Any]] = []

    def _changed(self, name: str, old: object) -> None:
        for owner in self.owners:
            if (module := owner()) is not None:
                _refresh(module, name, old)

    def __setitem__(self, name: str, member: Any) -> None:
        old = self.get(name, _ABSENT)
        dict.__setitem__(self, name, member)
        for owner in self.owners:
            if (module := owner()) is None:
                continue
            if old is not None and module.__dict__.get(name) is old:  # the usual replacement
                module.__dict__[name] = member
            else:
                _refresh(module, name, old)

    def __delitem__(self, name: str) -> None:
        self._changed(name, super().pop(name))

    def pop(self, name: str, default: Any = _ABSENT) -> Any:
        if name not in self and default is not _ABSENT:
            return default
        member = self[name]
        del self[name]
        return member

    def popitem(self) -> tuple[str, Any]:
        name, member = super().popitem()
        self._changed(name, member)
        return name, member

    def clear(self) -> None:
        while self:
            self.popitem()

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, *items: Any, **named: Any) -> None:
        for name, member in dict(*items, **named).items():
            self[name] = member

    def __ior__(self, items: Any) -> Registry:  # type: ignore[override,misc]
        self.update(items)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Registry, (), None, None, iter(self.items())


def _refresh(module: Any, name: str, old: object) -> None:
    """Make the attribute `name` agree with the registries, one of which has just held `old`."""
    state = module.__dict__
    members = [state[key][name] for key in REGISTRIES if name in state.get(key, ())]
    if name in state:
        shown = state[name]
        if shown is not old and not any(shown is member for member in members):
            return  # an ordinary attribute hides the member, as it does in PyTorch
    elif hasattr(type(module), name):
        return  # and so does a method
    mirrored = next((state[key] for key in REGISTRIES if name in state.get(key, ())), None)
    if type(mirrored) is Registry and not isinstance(module, Intercepted):
        state[name] = members[0]
    else:
        state.pop(name, None)


def _look_up(module: Any, name: str) -> Any:
    state = module.__dict__
    for key in REGISTRIES:
        if name in state.get(key, ()):
            return state[key][name]
    raise AttributeError(f"{type(module).__name__!r} object has no attribute {name!r}")


class Intercepted:
    """The last base of a class whose ``__getattr__`` calls ``super().__getattr__``.

    Such a method expects to be asked for the members, so they stay out of ``__dict__``.
    """

    __slots__ = ()
    __getattr__ = _look_up


def serve_own_getattr(kind: type) -> None:
    """Give a new class the base that its ``__getattr__`` needs, if it needs one."""
    code = getattr(getattr(kind, "__getattr__", None), "__code__", None)
    if code and {"super", "__getattr__"} <= set(code.co_names) and Intercepted not in kind.__mro__:
        kind.__bases__ += (Intercepted,)


def _fall_back_on_registries(kind: type[Any]) -> None:
    own: Callable[[Any, str], Any] | None = getattr(kind, "__getattr__", None)
    if issubclass(kind, Intercepted) or hasattr(own, "reads_registries"):
        return

    def __getattr__(module: Any, name: str) -> Any:
        is_member = any(name in module.__dict__.get(key, ()) for key in REGISTRIES)
        return _look_up(module, name) if is_member or own is None else own(module, name)

    vars(__getattr__)["reads_registries"] = True
    kind.__getattr__ = __getattr__


def adopt(module: Any, key: str) -> None:
    """Make the members in ``vars(module)[key]`` the module's attributes, now and as they change."""
    state = module.__dict__
    registry = state[key]
    if type(registry) is not Registry:  # the user's own dict, which reports no changes
        _fall_back_on_registries(type(module))
    elif any(owner() is module for owner in registry.owners):
        return
    else:
        registry.owners = [owner for owner in registry.owners if owner() is not None]
        registry.owners.append(weakref.ref(module))
    for name in registry:
        _refresh(module, name, state.get(name))


class Members(Generic[_Member]):
    """The attribute that gives a module's registry.

    Code that copies one module's ``__dict__`` into another's tells neither, so the second module
    adopts the registries here, before anyone can write to them through it.
    """

    def __set_name__(self, kind: type, key: str) -> None:
        self._key = key

    def __get__(self, module: Any, kind: type | None = None) -> dict[str, _Member | None]:
        if module is None:
            return self  # type: ignore[return-value]
        try:
            registry: Registry = module.__dict__[self._key]
        except KeyError:
            raise AttributeError(f"there is no {self._key} before super().__init__()") from None
        if type(registry) is not Registry or not (
            registry.owners and registry.owners[0]() is module
        ):
            adopt(module, self._key)
        return registry

    def __set__(self, module: Any, registry: dict[str, _Member | None]) -> None:
        state = module.__dict__
        old, state[self._key] = state.get(self._key, {}), registry
        if type(old) is Registry:
            old.owners = [owner for owner in old.owners if owner() is not module]
        for name, member in old.items():
            _refresh(module, name, member)
        adopt(module, self._key)
