"""Module: a tree of layers, parameters and buffers."""

from __future__ import annotations

import builtins
import functools
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tinydnn._backward import clear_gradients
from tinydnn._core import dtype as DType
from tinydnn._grad_mode import no_grad
from tinydnn._hooks import Hooks, RemovableHandle
from tinydnn._html import Cell, bar, left, table
from tinydnn._ops.convert import wanted_dtype
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn.parameter import Parameter

__all__ = ["Module"]

_Self = TypeVar("_Self", bound="Module")
_Member = TypeVar("_Member")


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"<missing keys {self.missing_keys}, unexpected keys {self.unexpected_keys}>"
        return "<All keys matched successfully>"


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct(named: Iterable[tuple[str, _Member | None]]) -> Iterator[tuple[str, _Member]]:
    seen = {id(None)}
    for name, member in named:
        if member is not None and id(member) not in seen:
            seen.add(id(member))
            yield name, member


class Module:
    """The base of every layer and model. Subclass it, assign layers, and define ``forward``."""

    training: bool
    # Each member is in one of these, for its order and kind, and is an ordinary attribute too.
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _transient: set[str]  # buffers that the state dict leaves out
    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks

    def __init__(self) -> None:
        vars(self).update(training=True, _parameters={}, _buffers={}, _modules={})
        vars(self).update(_transient=set(), _forward_pre_hooks={}, _forward_hooks={})

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    forward: Callable[..., Any] = _no_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (self._forward_pre_hooks or self._forward_hooks):
            return self.forward(*args, **kwargs)
        for hook in list(self._forward_pre_hooks.values()):
            if (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*args, **kwargs)
        for hook in list(self._forward_hooks.values()):
            if (changed := hook(self, args, output)) is not None:
                output = changed
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, args)`` before forward. What it returns replaces the arguments."""
        return RemovableHandle(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, args, output)`` after forward. It may return a new output."""
        return RemovableHandle(self._forward_hooks, hook)

    # Members

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        state = vars(self)
        if isinstance(value, Parameter) or name in state.get("_parameters", ()):
            self._register("_parameters", Parameter, name, value)
        elif isinstance(value, Module) or name in state.get("_modules", ()):
            self._register("_modules", Module, name, value)
        elif name in state.get("_buffers", ()):
            self._register("_buffers", Tensor, name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        for members in (self._parameters, self._buffers, self._modules):
            members.pop(name, None)

    def _register(self, registry: str, kind: builtins.type, name: str, value: object) -> None:
        state = vars(self)
        if registry not in state:
            raise AttributeError(f"cannot assign {name!r} before calling super().__init__()")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"cannot assign a {type(value).__name__} to {name!r}: expected a {kind.__name__} "
                "or None"
            )
        if not name or "." in name:
            raise KeyError(f"a member's name cannot be empty or contain a dot, got {name!r}")
        if name in state and name not in state[registry]:
            delattr(self, name)
        state[registry][name] = state[name] = value

    def _add(self, registry: str, kind: builtins.type, name: str, value: object) -> None:
        if hasattr(self, name) and name not in vars(self).get(registry, ()):
            raise KeyError(f"attribute {name!r} already exists")
        self._register(registry, kind, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter."""
        self._add("_parameters", Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. If `persistent`, it is part of the state dict."""
        self._add("_buffers", Tensor, name, tensor)
        (self._transient.discard if persistent else self._transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        self._add("_modules", Module, name, module)

    # Walking the tree

    def _walk(self, prefix: str, above: tuple[Module, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Every path to a module, so a shared one comes up once under each of its names."""
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None and child is not self and child not in above:
                yield from child._walk(_join(prefix, name), (*above, self))

    def _named(self, registry: str, prefix: str, recurse: bool) -> Iterator[Any]:
        return _distinct(
            (_join(path, name), member)
            for path, module in (self._walk(prefix) if recurse else [(prefix, self)])
            for name, member in vars(module)[registry].items()
        )

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all below it, each once, with its dotted name."""
        return _distinct(self._walk(prefix))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, with their names."""
        return _distinct(self._modules.items())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted name."""
        return self._named("_parameters", prefix, recurse)

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its dotted name."""
        return self._named("_buffers", prefix, recurse)

    def modules(self) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        """The modules directly below this one."""
        return (module for _, module in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (param for _, param in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Any:
        """The module with a dotted name."""
        return functools.reduce(getattr, target.split("."), self) if target else self

    def apply(self: _Self, fn: Callable[[Module], object]) -> _Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # State

    def _state(self, prefix: str = "") -> dict[str, Tensor]:
        return {
            prefix + _join(path, name): tensor
            for path, module in self._walk("")
            for name, tensor in (*module._parameters.items(), *module._buffers.items())
            if tensor is not None and name not in module._transient
        }

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """Parameters and persistent buffers by name. They share memory with the module's own."""
        state = self._state(prefix).items()
        return OrderedDict((name, each if keep_vars else each.detach()) for name, each in state)

    @no_grad()
    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True
    ) -> _IncompatibleKeys:
        """Copy values in. If anything does not fit, nothing changes."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        own = self._state()
        missing = [name for name in own if name not in state_dict]
        unexpected = [name for name in state_dict if name not in own]
        faults = [
            f"{kind} key(s): {', '.join(map(repr, names))}"
            for kind, names in (("Missing", missing), ("Unexpected", unexpected))
            if strict and names
        ]
        shared = [(name, own[name], state_dict[name]) for name in own if name in state_dict]
        for name, ours, theirs in shared:
            if not isinstance(theirs, Tensor):
                faults.append(f"{name} is a {type(theirs).__name__}, not a tensor")
            elif theirs.shape != ours.shape:
                faults.append(
                    f"size mismatch for {name}: got shape {tuple(theirs.shape)}, but the module's "
                    f"is {tuple(ours.shape)}"
                )
        if faults:
            raise RuntimeError(f"load_state_dict for {type(self).__name__}: " + "; ".join(faults))
        for _, ours, theirs in shared:
            ours.copy_(theirs)
        return _IncompatibleKeys(missing, unexpected)

    def train(self: _Self, mode: bool = True) -> _Self:
        """Set ``training`` on this module and all below it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: _Self) -> _Self:
        """``train(False)``"""
        return self.train(False)

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        """Freeze or unfreeze every parameter."""
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget every parameter's gradient."""
        clear_gradients(self.parameters(), set_to_none)

    @no_grad()
    def to(
        self: _Self,
        *target: DType | Device | Tensor,
        dtype: DType | None = None,
        device: Device = None,
        non_blocking: bool = False,
    ) -> _Self:
        """Convert the floating-point parameters and buffers, in place."""
        dtype = wanted_dtype(target, dtype, device)
        if dtype is None:
            return self
        if not dtype.is_floating_point:
            raise TypeError(f"Module.to: expected a floating-point dtype, got {dtype.name}")
        for param in self.parameters():
            if param.is_floating_point():
                param.data = param.to(dtype)
                param.grad = None if param.grad is None else param.grad.to(dtype)
        for module in self.modules():
            for name, buffer in module._buffers.items():
                if buffer is not None and buffer.is_floating_point():
                    setattr(module, name, buffer.to(dtype))
        return self

    def extra_repr(self) -> str:
        """The settings that this module's repr shows."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        if len(lines) < 2 and not self._modules:
            return f"{type(self).__name__}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"

    def _repr_html_(self) -> str:
        def count(module: Module, trained: bool = False) -> int:
            return sum(p.numel() for p in module.parameters() if p.requires_grad or not trained)

        total, rows = count(self), []
        for path, module in self._walk(""):
            name = "  " * path.count(".") + path.rpartition(".")[2]
            kind = type(module).__name__
            kind += f"({', '.join(module.extra_repr().splitlines())})".removesuffix("()")
            own = count(module)
            rows.append([left(name), left(kind), bar(f"{own:,}" * bool(own), own / (total or 1))])
        caption = f"{total:,} parameters, {count(self, trained=True):,} of them trainable"
        return table(caption, [left("name"), left("module"), Cell("parameters")], rows)

    def cpu(self: _Self) -> _Self:
        """This module, which is on the CPU already."""
        return self

    def cuda(self: _Self, device: Device = None) -> _Self:
        """Raises an error: tinydnn runs on the CPU only."""
        return self.to("cuda")

    def type(self: _Self, dst_type: Any) -> _Self:
        """``to`` a dtype, or to that of a class such as ``FloatTensor``."""
        return self.to(Tensor().type(dst_type).dtype)

    def bfloat16(self: _Self) -> _Self:
        """``to(bfloat16)``"""
        return self.to(DType.bfloat16)

    def double(self: _Self) -> _Self:
        """``to(float64)``"""
        return self.to(DType.float64)

    def float(self: _Self) -> _Self:
        """``to(float32)``"""
        return self.to(DType.float32)
