"""Module: a tree of layers, parameters and buffers."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Iterable, Iterator
from types import MemberDescriptorType
from typing import Any, ClassVar, TypeVar

from tinydnn._autograd.backward import clear_gradients
from tinydnn._autograd.modes import no_grad
from tinydnn._compat.missing_methods import check_module_method
from tinydnn._core import dtype as DType
from tinydnn._display.html import Cell, bar, left, table
from tinydnn._ops.convert import wanted_dtype
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn._types import memory_format as MemoryFormat
from tinydnn.nn._overrides import conversion_method, takes, warn_of_ignored_overrides
from tinydnn.nn.modules._calling import Calling, note_hooks
from tinydnn.nn.modules._members import (
    complete,
    completing,
    initialize,
    make_room,
    register,
    remove,
)
from tinydnn.nn.modules._registry import REGISTRIES, intercepts_members, look_up, refresh_all
from tinydnn.nn.modules._state import Stateful, paths
from tinydnn.nn.modules._state import _IncompatibleKeys as _IncompatibleKeys  # pickles name it here
from tinydnn.nn.parameter import Buffer, Parameter

__all__ = ["Module"]

_Self = TypeVar("_Self", bound="Module")


class Module(Calling, Stateful):
    """The base of every layer and model. Subclass it, assign layers, and define ``forward``."""

    training: bool
    call_super_init: ClassVar[bool] = False  # whether __init__ goes on to the bases after Module
    _intercepts_members: ClassVar[bool] = False  # if so, they stay out of __dict__
    _never_called: ClassVar[tuple[str, ...]] = ("_get_backward_hooks", "_get_backward_pre_hooks")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}: Module.__init__() takes no arguments")
        initialize(self)
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        warn_of_ignored_overrides(cls)
        cls._intercepts_members = cls.__getattr__ is not _GETATTR and intercepts_members(cls)
        if "__setstate__" in vars(cls):
            cls.__setstate__ = completing(cls.__setstate__)  # type: ignore[assignment,method-assign]

    def __getstate__(self) -> Any:
        slots = {
            name: getattr(self, name)
            for base in type(self).__mro__
            for name, member in (vars(base).items() if "__slots__" in vars(base) else ())
            if isinstance(member, MemberDescriptorType) and hasattr(self, name)
        }
        attributes = dict(vars(self))
        attributes.pop("_compiled_call_impl", None)  # as in PyTorch, a copy is not compiled
        return (attributes, slots) if slots else attributes

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes)
        complete(self)
        for name, value in slots.items():
            object.__setattr__(self, name, value)

    # Members

    def __getattr__(self, name: str) -> Any:
        try:
            return look_up(self, name, getattr(super(), "__getattr__", None))
        except AttributeError:
            check_module_method(name)
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        if isinstance(value, Parameter) or name in state.get("_parameters", ()):
            if make_room(self, "_parameters", Parameter, name, value):
                return self.register_parameter(name, value)
        elif isinstance(value, Module) or name in state.get("_modules", ()):
            if make_room(self, "_modules", Module, name, value):
                return register(self, "_modules", Module, name, value)
        elif type(value) is Buffer:
            if make_room(self, "_buffers", Tensor, name, value):
                return self.register_buffer(name, value, getattr(value, "persistent", True))
        elif name in state.get("_buffers", ()):
            usual = type(value) is Tensor and state.get(name) is state["_buffers"][name] is not None
            if usual and type(self).register_buffer is _REGISTER_BUFFER:  # as on every step
                self._buffers[name] = value
            elif make_room(self, "_buffers", Tensor, name, value):
                if name in self._non_persistent_buffers_set:
                    return self.register_buffer(name, value, False)
                return self.register_buffer(name, value)
        else:
            object.__setattr__(self, name, value)
            if name == "__dict__":
                complete(self)
            elif name == "__class__":
                refresh_all(self)
            elif name == "_call_impl":
                note_hooks(self)
        return None

    def __delattr__(self, name: str) -> None:
        if not remove(self, name):
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        members = (name for key in REGISTRIES for name in vars(self).get(key, ()))
        return [name for name in {*super().__dir__(), *members} if not name[:1].isdigit()]

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter."""
        register(self, "_parameters", Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. If `persistent`, it is part of the state dict."""
        register(self, "_buffers", Tensor, name, tensor)
        skipped = self._non_persistent_buffers_set
        (skipped.discard if persistent else skipped.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule under `name`."""
        register(self, "_modules", Module, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for ``add_module``."""
        self.add_module(name, module)

    # Walking the tree

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Like ``modules``, but yield pairs of a dotted name and a module, each module once.

        Modules that are in `memo` are skipped.
        """
        memo = set() if memo is None else memo
        key = self if type(self).__hash__ is object.__hash__ else id(self)
        if key in memo:
            return
        if remove_duplicate:
            memo.add(key)
        yield prefix, self
        for name, child in self.__dict__["_modules"].items():
            if child is not None:
                path = f"{prefix}.{name}" if prefix else name
                yield from _walker(child, 3)(memo, path, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Like ``children``, but yield pairs of a name and a module."""
        seen = set()
        for name, child in self.__dict__["_modules"].items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen: dict[int, object] = {}  # holding each member keeps its id from being used again
        modules: Iterable[tuple[str, Module]] = [(prefix, self)]
        if recurse:
            walk = _walker(self, 0, "prefix", "remove_duplicate")
            modules = walk(prefix=prefix, remove_duplicate=remove_duplicate)
        for path, module in modules:
            for name, member in get_members_fn(module):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen[id(member)] = member
                    yield f"{path}.{name}" if path else name, member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Like ``parameters``, but yield pairs of a dotted name and a parameter."""
        return self._named_members(
            lambda module: module.__dict__["_parameters"].items(),
            prefix=prefix,
            recurse=recurse,
            remove_duplicate=remove_duplicate,
        )

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Like ``buffers``, but yield pairs of a dotted name and a buffer."""
        return self._named_members(
            lambda module: module._buffers.items(),
            prefix=prefix,
            recurse=recurse,
            remove_duplicate=remove_duplicate,
        )

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """Iterate over this module and all its submodules, at any depth."""
        if remove_duplicate and _walker(self, 0, "remove_duplicate") != self.named_modules:
            return (module for _, module in self.named_modules())
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def children(self) -> Iterator[Module]:
        """Iterate over the direct submodules."""
        return (module for _, module in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Iterate over the parameters of this module and its submodules, each once."""
        return (param for _, param in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Iterate over the buffers of this module and its submodules, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Any:
        """The module with a dotted name."""
        return functools.reduce(getattr, target.split("."), self) if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at a dotted name. With `strict`, there must be a module there already."""
        path, _, name = target.rpartition(".")
        if not name or not isinstance(module, Module):
            raise ValueError(
                f"set_submodule: expected a name and a Module, got {target!r} and a "
                f"{type(module).__name__}"
            )
        parent = self.get_submodule(path)
        if (strict or hasattr(parent, name)) and not isinstance(getattr(parent, name), Module):
            raise AttributeError(f"set_submodule: {target!r} is not a Module")
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with a dotted name."""
        path, _, name = target.rpartition(".")
        if not isinstance(param := getattr(self.get_submodule(path), name), Parameter):
            raise AttributeError(f"get_parameter: {target!r} is not a Parameter")
        return param

    def get_buffer(self, target: str) -> Any:
        """The buffer with a dotted name."""
        path, _, name = target.rpartition(".")
        if name not in (module := self.get_submodule(path))._buffers:
            raise AttributeError(f"get_buffer: {target!r} is not a buffer")
        return getattr(module, name)

    def apply(self: _Self, fn: Callable[[Module], object]) -> _Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and dtypes

    def train(self: _Self, mode: bool = True) -> _Self:
        """Switch this module and all its submodules to training mode, or out of it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: _Self) -> _Self:
        """Switch to evaluation mode, which affects layers such as dropout and batch norm."""
        return self.train(False)

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        """Freeze or unfreeze every parameter."""
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Reset the gradient of every parameter."""
        clear_gradients(self.parameters(), set_to_none)

    def _apply(self: _Self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _Self:
        """Pass each parameter, gradient and buffer through `fn`. Every conversion comes here."""
        for child in self.children() if recurse else ():
            conversion_method(child)(fn)
        for name, param in list(self._parameters.items()):
            if param is not None and not param.is_leaf:  # a fast weight, which keeps its history
                self._parameters[name] = fn(param)  # type: ignore[assignment]
            elif param is not None:
                with no_grad():
                    if (converted := fn(param)) is not param:
                        param.data = converted
                    param.grad = None if param.grad is None else fn(param.grad)
        for name, buffer in list(self._buffers.items()):
            if buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(
        self: _Self,
        *target: DType | Device | Tensor,
        dtype: DType | None = None,
        device: Device = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> _Self:
        """Convert the floating-point parameters and buffers, in place.

        `memory_format` applies to those with four or five dims. The device "meta", to which
        programs move a model that only serves ``functional_call``, changes nothing.
        """
        if any(not isinstance(x, Tensor) and str(x) == "meta" for x in (*target, device)):
            return self
        return _converted(self, wanted_dtype(target, dtype, device), memory_format)

    def share_memory(self: _Self) -> _Self:
        """Move every parameter, gradient and buffer to memory that other processes can share."""
        apply: Callable[..., _Self] = conversion_method(self)
        return apply(lambda tensor: tensor.share_memory_())

    def cpu(self: _Self) -> _Self:
        """This module, which is on the CPU already."""
        return _converted(self, None)

    def cuda(self: _Self, device: Device = None) -> _Self:
        """Raises an error: tinydnn runs on the CPU only."""
        return self.to("cuda")

    def type(self: _Self, dst_type: Any) -> _Self:
        """``to`` a dtype, or to that of a class such as ``FloatTensor``."""
        return _converted(self, Tensor().type(dst_type).dtype)

    def half(self: _Self) -> _Self:
        """``to(float16)``"""
        return _converted(self, DType.float16)

    def bfloat16(self: _Self) -> _Self:
        """``to(bfloat16)``"""
        return _converted(self, DType.bfloat16)

    def double(self: _Self) -> _Self:
        """``to(float64)``"""
        return _converted(self, DType.float64)

    def float(self: _Self) -> _Self:
        """``to(float32)``"""
        return _converted(self, DType.float32)

    # Showing it

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that this module's repr shows."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        if len(lines) < 2 and not self._modules:
            return f"{self._get_name()}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{self._get_name()}(\n{body}\n)"

    def _repr_html_(self) -> str:
        def count(module: Module, trained: bool = False) -> int:
            return sum(p.numel() for p in module.parameters() if p.requires_grad or not trained)

        total, rows = count(self), []
        for path, module in paths(self):
            path = path[:-1]
            name = "  " * path.count(".") + path.rpartition(".")[2]
            kind = module._get_name()
            kind += f"({', '.join(module.extra_repr().splitlines())})".removesuffix("()")
            own = count(module)
            rows.append([left(name), left(kind), bar(f"{own:,}" * bool(own), own / (total or 1))])
        caption = f"{total:,} parameters, {count(self, trained=True):,} of them trainable"
        return table(caption, [left("name"), left("module"), Cell("parameters")], rows)


_GETATTR, _REGISTER_BUFFER = Module.__getattr__, Module.register_buffer


def _walker(module: Module, *call: Any) -> Callable[..., Iterator[tuple[str, Module]]]:
    """The module's ``named_modules``, or ours if an override cannot take the `call`."""
    method = module.named_modules
    if type(module).named_modules is Module.named_modules or takes(method, *call):
        return method
    return functools.partial(Module.named_modules, module)


def _converted(
    module: _Self, dtype: DType | None, memory_format: MemoryFormat | None = None
) -> _Self:
    if dtype is not None and not dtype.is_floating_point:
        raise TypeError(f"Module.to: expected a floating-point dtype, got {dtype.name}")
    apply: Callable[..., _Self] = conversion_method(module)

    def convert(t: Tensor) -> Tensor:
        t = t.to(dtype) if dtype and t.is_floating_point() else t
        return t.to(memory_format=memory_format) if memory_format and t.ndim in (4, 5) else t

    return apply(convert)
