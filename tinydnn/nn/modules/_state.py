"""A module's state dict: making one, and loading one."""

from __future__ import annotations

import contextlib
import copy
import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from tinydnn._autograd.capturing import Notes
from tinydnn._autograd.hooks import Hooks, RemovableHandle
from tinydnn._autograd.modes import no_grad
from tinydnn._ops.foreign import from_pytorch
from tinydnn._tensor import Tensor
from tinydnn.nn._given_order import inherit_given_place
from tinydnn.nn._overrides import overrides, takes
from tinydnn.nn.modules._registry import REGISTRIES, Members
from tinydnn.nn.parameter import Parameter

if TYPE_CHECKING:
    from tinydnn.nn.modules.module import Module

_EXTRA_STATE = "_extra_state"
_ASSIGN = "assign_to_params_buffers"  # the key under which PyTorch's metadata has `assign`
_Node = TypeVar("_Node", bound="Stateful")


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"<missing keys {self.missing_keys}, unexpected keys {self.unexpected_keys}>"
        return "<All keys matched successfully>"


class _Saving(threading.local):
    above: tuple[int, ...] = ()  # the ids of the modules whose children are being saved


_saving = _Saving()


class Stateful:
    """The part of Module that saves and loads. Subclasses may override each method."""

    _version: ClassVar[int] = 1  # saved in the state dict's _metadata, for _load_from_state_dict
    _parameters: Members[Parameter] = Members()
    _buffers: Members[Tensor] = Members()
    _modules: Members[Module] = Members()
    _non_persistent_buffers_set: set[str]
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def get_extra_state(self) -> Any:
        """Override this and ``set_extra_state`` to keep other data in the state dict."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Restore what ``get_extra_state`` returned, when a state dict is loaded."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters, persistent buffers and extra state by name, added to `destination`.

        The tensors share memory with the module's own, and are detached unless `keep_vars`.
        """
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        before = _saving.above
        try:
            _saving.above = (*before, id(self._modules))
            for name, child in _children(self, _saving.above):
                _save_child(child, destination, f"{prefix}{name}.", keep_vars)
        finally:
            _saving.above = before
        for hook in list(self._state_dict_hooks.values()):
            if (changed := hook(self, destination, prefix, metadata)) is not None:
                destination = changed
        return destination  # type: ignore[no-any-return]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in _own_tensors(self).items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if overrides(self, Stateful, "get_extra_state"):
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy the tensors of a state dict into this module's parameters and buffers.

        With `assign`, the module takes the tensors themselves instead of copying them. With
        `strict`, the keys must match exactly. If loading fails, the module's tensors are restored.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        keys = _IncompatibleKeys([], [])
        errors: list[str] = []
        metadata = getattr(state_dict, "_metadata", None)

        def load(
            module: Stateful, state: dict[str, Any], prefix: str, above: tuple[int, ...]
        ) -> None:
            local = {**(metadata or {}).get(prefix[:-1], {}), **({_ASSIGN: True} if assign else {})}
            module._load_from_state_dict(state, prefix, local, True, *keys, errors)
            above = (*above, id(module._modules))
            for name, child in _children(module, above):
                start = f"{prefix}{name}."
                part = {key: value for key, value in state.items() if str(key).startswith(start)}
                if not _load_alone(child, part, start):
                    load(child, part, start, above)
            for hook in list(module._load_state_dict_post_hooks.values()):
                if hook(module, keys) is not None:
                    raise AssertionError(
                        "a load_state_dict post-hook must return None; change its lists in place"
                    )

        # A copy, since hooks and overrides may change it.
        own: Any = OrderedDict((key, from_pytorch(value)) for key, value in state_dict.items())
        if metadata is not None:
            own._metadata = metadata
        with _undone_on_failure(self, own, strict):
            load(self, own, "", ())
            faults = [
                f"{kind} key(s): {', '.join(map(repr, names))}"
                for kind, names in zip(("Missing", "Unexpected"), keys, strict=True)
                if strict and names
            ]
            if faults := faults + errors:
                raise RuntimeError(
                    f"load_state_dict for {type(self).__name__}: " + "; ".join(faults)
                )
        return keys

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        reports = missing_keys, unexpected_keys, error_msgs
        for hook in list(self._load_state_dict_pre_hooks.values()):
            module = (self,) if isinstance(hook, _WithModule) else ()
            hook(*module, state_dict, prefix, local_metadata, strict, *reports)
        tensors = _own_tensors(self)
        for name, ours in tensors.items():
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] if strict else []
            elif fault := _misfit(key, ours, theirs := state_dict[key]):
                error_msgs.append(fault)
            else:
                theirs = theirs if theirs.ndim == ours.ndim else theirs[0]
                _take(self, name, ours, theirs, local_metadata.get(_ASSIGN, False))
        known = set(tensors)
        if overrides(self, Stateful, "set_extra_state"):
            known.add(_EXTRA_STATE)
            if prefix + _EXTRA_STATE in state_dict:
                self.set_extra_state(state_dict[prefix + _EXTRA_STATE])
            elif strict:
                missing_keys.append(prefix + _EXTRA_STATE)
        children = self._modules
        for key in state_dict if strict else ():
            if (text := str(key)).startswith(prefix):
                name, dot, _ = text[len(prefix) :].partition(".")
                if children.get(name) is None if dot else name not in known:
                    unexpected_keys.append(key)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, prefix, keep_vars)`` before this module's state is collected."""
        return RemovableHandle(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, state_dict, prefix, local_metadata)``, to change it in place."""
        return self._register_state_dict_hook(functools.partial(_in_place_only, hook))

    def _register_state_dict_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        return RemovableHandle(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook` before this module's state is loaded. It may change the state dict.

        Its arguments are ``module, state_dict, prefix, local_metadata, strict, missing_keys,
        unexpected_keys, error_msgs``.
        """
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], with_module: bool = False
    ) -> RemovableHandle:
        hook = _WithModule(hook) if with_module else hook
        return RemovableHandle(self._load_state_dict_pre_hooks, hook)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call ``hook(module, incompatible_keys)`` after loading. It may edit the two lists."""
        return RemovableHandle(self._load_state_dict_post_hooks, hook)


class _WithModule(functools.partial[Any]):
    """A hook that takes the module first. Binding the module would make a reference cycle."""


def _in_place_only(hook: Callable[..., Any], *args: Any) -> None:
    if hook(*args) is not None:
        raise RuntimeError("a state_dict post-hook must return None; change the dict in place")


def _children(module: Stateful, above: tuple[int, ...]) -> list[tuple[str, Any]]:
    """All but those that lead back up. A module's registry stands for its compiled handles too."""
    return [
        (name, child)
        for name, child in module._modules.items()
        if child is not None and id(child._modules) not in above
    ]


def _saves_alone(module: Stateful) -> bool:
    """Whether the module's ``state_dict`` lacks the arguments that a parent passes in PyTorch."""
    return overrides(module, Stateful, "state_dict") and not takes(
        module.state_dict, 0, "destination", "prefix", "keep_vars"
    )


def _save_child(child: Stateful, destination: Any, prefix: str, keep_vars: bool) -> None:
    if not _saves_alone(child):
        child.state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)
        return
    keeps = keep_vars and takes(child.state_dict, 0, "keep_vars")
    state = child.state_dict(keep_vars=True) if keeps else child.state_dict()
    destination.update({f"{prefix}{key}": value for key, value in state.items()})
    if hasattr(destination, "_metadata"):
        for path, metadata in getattr(state, "_metadata", {}).items():
            destination._metadata[prefix + path if path else prefix[:-1]] = metadata


def _load_alone(child: Stateful, state: dict[str, Any], prefix: str) -> bool:
    """Hand what a child saved alone to its own ``load_state_dict``, and tell whether it applied."""
    if not (_saves_alone(child) and overrides(child, Stateful, "load_state_dict")):
        return False
    names = {f"{prefix}{key}": key for key in child.state_dict()}
    if names.keys() != state.keys():
        return False
    child.load_state_dict({names[key]: value for key, value in state.items()})
    return True


def paths(
    module: _Node, prefix: str = "", above: tuple[int, ...] = ()
) -> Iterator[tuple[str, _Node]]:
    """Every module with the prefix of its keys, so a shared one comes up under each name."""
    yield prefix, module
    above = (*above, id(module._modules))
    for name, child in _children(module, above):
        yield from paths(child, f"{prefix}{name}.", above)


def _own_tensors(module: Stateful) -> dict[str, Tensor]:
    skipped = module._non_persistent_buffers_set
    buffers = [pair for pair in module._buffers.items() if pair[0] not in skipped]
    return {
        name: each for name, each in (*module._parameters.items(), *buffers) if each is not None
    }


def _misfit(key: str, ours: Tensor, theirs: object) -> str | None:
    if not isinstance(theirs, Tensor):
        return f"{key} is a {type(theirs).__name__}, not a tensor"
    if theirs.shape != ours.shape and (ours.shape, theirs.shape) != ((), (1,)):
        return (
            f"size mismatch for {key}: got shape {tuple(theirs.shape)}, but the module's is "
            f"{tuple(ours.shape)}"
        )
    return None


@no_grad()
def _take(module: Stateful, name: str, ours: Tensor, theirs: Tensor, assign: bool) -> None:
    Notes.generation += assign
    if not assign:
        ours.copy_(theirs)
    elif isinstance(ours, Parameter):
        param = theirs if isinstance(theirs, Parameter) else Parameter(theirs, False)
        inherit_given_place(param, ours)
        setattr(module, name, param.requires_grad_(ours.requires_grad))
    else:
        setattr(module, name, theirs)


def _is_customized(module: Stateful) -> bool:
    """Whether loading runs code of the user's, so that nobody can tell how it will end."""
    source = getattr(module._load_from_state_dict, "__module__", None)
    return (
        bool(module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks)
        or not str(source).startswith("tinydnn.")
        or overrides(module, Stateful, "set_extra_state")
        or _saves_alone(module)
    )


@contextlib.contextmanager
def _undone_on_failure(root: Stateful, state: dict[str, Any], strict: bool) -> Iterator[None]:
    """Overrides expect each value to land at once, so a load that may fail keeps a backup."""
    named = list(paths(root))
    tensors = {prefix + name: t for prefix, each in named for name, t in _own_tensors(each).items()}
    extras = {
        prefix + _EXTRA_STATE: each
        for prefix, each in named
        if overrides(each, Stateful, "set_extra_state")
    }
    fits = (not strict or state.keys() == tensors.keys() | extras.keys()) and not any(
        _misfit(key, ours, state[key]) or state[key].dtype is not ours.dtype
        for key, ours in tensors.items()
        if key in state
    )
    with contextlib.ExitStack() as undo:  # which runs its steps last to first
        if not fits or any(_is_customized(module) for _, module in named):
            for tensor in {id(each): each for each in tensors.values()}.values():
                undo.callback(_restore_tensor, tensor, tensor.data, tensor.data.clone())
            for _, module in named:
                registries = [dict(getattr(module, key)) for key in REGISTRIES]
                undo.callback(_restore_attributes, module, dict(vars(module)), registries)
        for module in () if fits else extras.values():
            with contextlib.suppress(Exception):  # it may have no extra state until it is loaded
                undo.callback(module.set_extra_state, copy.deepcopy(module.get_extra_state()))
        yield
        undo.pop_all()


def _restore_tensor(tensor: Tensor, memory: Tensor, values: Tensor) -> None:
    tensor.data = memory
    with no_grad():
        tensor.copy_(values)


def _restore_attributes(
    module: Stateful, attributes: dict[str, Any], registries: list[dict[str, Any]]
) -> None:
    for key, members in zip(REGISTRIES, registries, strict=True):
        setattr(module, key, attributes[key])
        attributes[key].clear()
        attributes[key].update(members)
    vars(module).clear()
    vars(module).update(attributes)
