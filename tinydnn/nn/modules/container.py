"""Lists and dicts of modules and of parameters."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tinydnn._tensor import Tensor
from tinydnn.nn._given_order import note_given_order
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_Self = TypeVar("_Self", bound="_MemberList")


class _Container(Module):
    @property
    def _members(self) -> dict[str, Any]:
        return self.__dict__["_modules"]  # type: ignore[no-any-return]

    def _set(self, name: str, member: Any) -> None:
        self.add_module(name, member)

    def _remove(self, name: str) -> None:
        delattr(self, name)

    def __len__(self) -> int:
        return len(self._members)


class _OfParameters(_Container):
    """A member stays one when an ordinary tensor takes the place of its parameter."""

    @functools.cached_property
    def _keys(self) -> dict[str, None]:
        return dict.fromkeys(self._parameters)

    @property
    def _members(self) -> dict[str, Any]:
        state = self.__dict__
        params: dict[str, Any] = state["_parameters"]
        if [*params] == [*self._keys]:
            return params
        names = {**self._keys, **params}
        return {name: getattr(self, name) for name in names if name in params or name in state}

    def _holds(self, name: str) -> bool:
        state = self.__dict__
        return name in state["_parameters"] or (name in self._keys and name in state)

    def _set(self, name: str, member: Any) -> None:
        if member is not None and not isinstance(member, Parameter):
            member = Parameter(member)
        if self._holds(name):
            setattr(self, name, member)
        else:
            self.register_parameter(name, member)
        self._keys[name] = None

    def _remove(self, name: str) -> None:
        delattr(self, name)
        self._keys.pop(name, None)


class _MemberList(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def _get_abs_string_index(self, idx: int) -> str:
        members, index = self._members, operator.index(idx)
        if not -len(members) <= index < len(members):
            raise IndexError(f"index {index} is out of range for {len(members)} members")
        name = str(index % len(members))
        return name if name in members else list(members)[index]

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)().extend(list(self)[index])
        return self._members[self._get_abs_string_index(index)]

    def __setitem__(self, index: int, member: Any) -> None:
        self._set(self._get_abs_string_index(index), member)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self._members.values())
        del members[index]
        self._renumber(members)

    def _renumber(self, members: list[Any]) -> None:
        for name in list(self._members):
            self._remove(name)
        for index, member in enumerate(members):
            self._set(str(index), member)

    def append(self: _Self, member: Any) -> _Self:
        """Add one at the end."""
        self._set(str(len(self)), member)
        return self

    def extend(self: _Self, members: Iterable[Any]) -> _Self:
        """Add several at the end."""
        for member in list(members):
            self.append(member)
        return self

    def __iadd__(self: _Self, members: Iterable[Any]) -> _Self:
        return self.extend(members)

    def insert(self: _Self, index: int, member: Any) -> _Self:
        """Add one before `index`."""
        self._set(str(len(self)), member)  # which checks it
        members = list(self._members.values())
        members.insert(index, members.pop())
        self._renumber(members)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove one, and return it."""
        member = self[key]
        del self[key]
        return member


class Sequential(_MemberList):
    """Modules that run one after another. An ordered dict gives them names."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            for index, each in enumerate(modules):
                self.add_module(str(index), each)  # type: ignore[arg-type]

    def _get_item_by_idx(self, iterator: Iterable[Any], idx: int) -> Any:
        items = list(iterator)
        if not -len(items) <= operator.index(idx) < len(items):
            raise IndexError(f"index {idx} is out of range for {len(items)} members")
        return items[idx]

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._get_item_by_idx(self._modules.values(), index)
        # A part keeps a subclass's forward, unless the subclass is built from other arguments.
        first = next(iter(inspect.signature(self.__init__).parameters.values()), None)  # type: ignore[misc]
        items: list[Any] = list(self._modules.items())[index]
        if type(self) is not Sequential and first and first.kind is first.VAR_POSITIONAL:
            with contextlib.suppress(Exception):  # given modules for widths, it may raise anything
                part = type(self)(OrderedDict(items))
                if {id(each) for _, each in items} <= {id(None), *map(id, part.modules())}:
                    return part
        return Sequential(OrderedDict(items))

    def __setitem__(self, index: int, member: Any) -> None:
        self.add_module(self._get_item_by_idx(self._modules, index), member)

    def __iter__(self) -> Iterator[Any]:
        modules: dict[str, Any] = self.__dict__["_modules"]
        return iter(modules.values())

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_MemberList):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ParameterList(_OfParameters, _MemberList):
    """A list whose parameters are registered. A plain tensor becomes a parameter."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class _MemberDict(_Container):
    def __init__(
        self, members: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None
    ) -> None:
        super().__init__()
        if members is not None:
            self.update(members)

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._set(key, member)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._remove(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._members.keys()

    def values(self) -> Iterable[Any]:
        """The members."""
        return self._members.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """The names and their members."""
        return self._members.items()

    def pop(self, key: str) -> Any:
        """Remove a member, and return it."""
        member = self[key]
        del self[key]
        return member

    def clear(self) -> None:
        """Remove all members."""
        for key in list(self):
            del self[key]

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Add or replace members."""
        for key, member in dict(members).items():
            self[key] = member


class ModuleDict(_MemberDict):
    """A dict whose modules are registered."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__(modules)


class ParameterDict(_OfParameters, _MemberDict):
    """A dict whose parameters are registered. A plain tensor becomes a parameter.

    The keys of a plain dict are sorted. An OrderedDict or a list of pairs keeps its order.
    """

    _never_called = ("_key_to_attr",)

    def __init__(
        self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None
    ) -> None:
        super().__init__(parameters)

    def __getitem__(self, key: str) -> Any:
        if not self._holds(key):
            raise KeyError(key)
        return getattr(self, key)

    def __contains__(self, key: str) -> bool:
        return self._holds(key)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._members)

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Add or replace members."""
        if not isinstance(members, Mapping) or isinstance(members, OrderedDict):
            return super().update(members)
        new = [key for key in members if key not in self]
        super().update([(key, members[key]) for key in sorted(members)])
        if len(new) > 1:
            note_given_order([self._parameters.get(key) for key in new])
        return None

    def get(self, key: str, default: Any = None) -> Any:
        """The member `key`, or else `default`."""
        return self[key] if self._holds(key) else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The member `key`, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> ParameterDict:
        """A new dict of the same parameters."""
        return ParameterDict([(key, self[key]) for key in self])
