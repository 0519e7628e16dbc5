"""A module's ``_parameters``, ``_buffers`` and ``_modules``, and reading them as attributes.

PyTorch finds ``self.weight`` through ``__getattr__``, which takes about a microsecond. Here a
registry copies each change into its module's ``__dict__``, so a member is read as any attribute is,
and ``__getattr__`` serves only the members that are not there.
"""

from __future__ import annotations

import inspect
import threading
import weakref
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
    if type(mirrored) is Registry and not module._intercepts_members:
        state[name] = members[0]
    else:
        state.pop(name, None)


class _Failing(threading.local):
    lookups: tuple[tuple[int, str], ...] = ()  # those that are being repeated for their errors


_failing = _Failing()


def look_up(module: Any, name: str, otherwise: Any = None) -> Any:
    """The member `name`, or else what `otherwise`, another base's ``__getattr__``, makes of it."""
    state = module.__dict__
    for key in REGISTRIES:
        if name in state.get(key, ()):
            return state[key][name]
    if otherwise is not None:
        return otherwise(name)
    before = _failing.lookups
    if hasattr(type(module), name) and (id(module), name) not in before:
        # Python has discarded the error that a property raised, which names the real cause.
        try:
            _failing.lookups = (*before, (id(module), name))
            return object.__getattribute__(module, name)
        finally:
            _failing.lookups = before
    raise AttributeError(f"{type(module).__name__!r} object has no attribute {name!r}")


def intercepts_members(kind: type[Any]) -> bool:
    """Whether a class has a ``__getattr__`` that finds the members, and so expects to be asked."""
    bases = {"super", *(base.__name__ for base in kind.__mro__)}
    method = inspect.unwrap(kind.__getattr__)
    if (code := getattr(method, "__code__", None)) is None:
        return False
    names = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    return "_parameters" in names or ("__getattr__" in names and not names.isdisjoint(bases))


def refresh_all(module: Any) -> None:
    """Show or hide the members in ``__dict__``, as the module's class now requires."""
    for key in REGISTRIES:
        for name, member in module.__dict__.get(key, {}).items():
            _refresh(module, name, member)


def adopt(module: Any, key: str) -> None:
    """Make the members in ``vars(module)[key]`` the module's attributes, now and as they change."""
    state = module.__dict__
    registry = state[key]
    if type(registry) is Registry:  # the user's own dict reports no changes, so it is not copied
        if any(owner() is module for owner in registry.owners):
            return
        registry.owners = [owner for owner in registry.owners if owner() is not None]
        registry.owners.append(weakref.ref(module))
    for name in registry:
        _refresh(module, name, state.get(name))


def adopt_all(module: Any) -> None:
    """``adopt`` each registry that the module has."""
    for key in REGISTRIES:
        if key in module.__dict__:
            adopt(module, key)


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
