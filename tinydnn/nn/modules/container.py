"""Lists and dicts of modules and of parameters."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tinydnn._tensor import Tensor
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_Self = TypeVar("_Self", bound="_MemberList")


class _Container(Module):
    _registry = "_modules"

    @property
    def _members(self) -> dict[str, Any]:
        return vars(self)[self._registry]  # type: ignore[no-any-return]

    def _set(self, name: str, member: Any) -> None:
        if self._registry == "_modules":
            self.add_module(name, member)
        else:
            self.register_parameter(
                name, member if isinstance(member, Parameter) else Parameter(member)
            )

    def __len__(self) -> int:
        return len(self._members)


class _MemberList(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} members")
        return list(self._members)[index]

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(list(self._members.items())[index])
        return self._members[self._name_at(index)]

    def _part(self, items: list[tuple[str, Any]]) -> Module:
        return type(self)().extend(member for _, member in items)

    def __setitem__(self, index: int, member: Any) -> None:
        self._set(self._name_at(index), member)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def _renumber(self, members: list[Any]) -> None:
        for name in list(self._members):
            delattr(self, name)
        self.extend(members)

    def append(self: _Self, member: Any) -> _Self:
        """Add one at the end."""
        self._set(str(len(self)), member)
        return self

    def extend(self: _Self, members: Iterable[Any]) -> _Self:
        """Add several at the end."""
        for member in list(members):
            self.append(member)
        return self

    __iadd__ = extend

    def insert(self: _Self, index: int, member: Any) -> _Self:
        """Add one before `index`."""
        members = list(self.append(member))[:-1]
        members.insert(index, member)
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
            self.extend(modules)

    def _part(self, items: list[tuple[str, Any]]) -> Module:
        return Sequential(OrderedDict(items))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        for module in self._members.values():
            input = module(input)
        return input


class ModuleList(_MemberList):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ParameterList(_MemberList):
    """A list whose parameters are registered. A plain tensor becomes a parameter."""

    _registry = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class _MemberDict(_Container):
    def __init__(
        self, members: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None
    ) -> None:
        super().__init__()
        self.update(members or {})

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._set(key, member)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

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
        delattr(self, key)
        return member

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


class ParameterDict(_MemberDict):
    """A dict whose parameters are registered. A plain tensor becomes a parameter."""

    _registry = "_parameters"

    def __init__(
        self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None
    ) -> None:
        super().__init__(parameters)
