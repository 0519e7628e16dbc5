"""Setting up a module's registries and hook dicts, and checking what goes into them."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tinydnn._types import type_name
from tinydnn.nn.modules._calling import note_hooks
from tinydnn.nn.modules._registry import REGISTRIES, Registry, adopt, adopt_all

_HOOK_DICTS = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


def initialize(module: Any) -> None:
    """Start a module with no members and no hooks."""
    state = module.__dict__
    state.update(training=True, _may_have_hooks=[], _non_persistent_buffers_set=set())
    for key in _HOOK_DICTS:
        state[key] = OrderedDict()
    for key in REGISTRIES:
        # If __init__ runs a second time, the earlier members stay as ordinary attributes.
        state[key] = Registry()
        adopt(module, key)


def complete(module: Any) -> None:
    """Make a module whole whose ``__dict__`` was filled from a pickle or from another module."""
    state = module.__dict__
    if "_transient" in state and "_non_persistent_buffers_set" not in state:  # an older pickle
        state["_non_persistent_buffers_set"] = state.pop("_transient")
        state.update({key: Registry(state[key]) for key in REGISTRIES})
        state.update({key: OrderedDict() for key in _HOOK_DICTS if key not in state})
    if any(state.get(key) for key in _HOOK_DICTS):
        note_hooks(module)
    state.setdefault("_may_have_hooks", [])
    adopt_all(module)


def completing(setstate: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """A subclass's ``__setstate__``, which need not call Module's."""

    @functools.wraps(setstate)
    def method(module: Any, state: Any) -> None:
        setstate(module, state)
        complete(module)

    return method


def _check(module: Any, key: str, kind: type, name: str, value: object) -> None:
    if key not in module.__dict__:
        raise AttributeError(f"cannot assign {name!r} before calling super().__init__()")
    if value is not None and not isinstance(value, kind):
        raise TypeError(
            f"cannot assign a {type_name(value)} to {name!r}: expected a {kind.__name__} or None"
        )
    if not isinstance(name, str):
        raise TypeError(f"a member's name must be a string, got {name!r}")
    if not name or "." in name:
        raise KeyError(f"a member's name cannot be empty or contain a dot, got {name!r}")


def register(module: Any, key: str, kind: type, name: str, value: object) -> None:
    """Put a member in the registry `key`, unless its name means something else already."""
    _check(module, key, kind, name, value)
    registry = getattr(module, key)
    if name not in registry and hasattr(module, name):
        raise KeyError(f"attribute {name!r} already exists")
    registry[name] = value


def remove(module: Any, name: str) -> bool:
    """Take out the member `name`, and tell whether there was one."""
    keys = [key for key in REGISTRIES if name in module.__dict__.get(key, ())]
    for key in keys:
        del getattr(module, key)[name]
        module._non_persistent_buffers_set.discard(name)
    return bool(keys)


def make_room(module: Any, key: str, kind: type, name: str, value: object) -> bool:
    """Prepare for ``module.name = value``. False means that the assignment is already done."""
    state, inherited = module.__dict__, getattr(type(module), name, None)
    if isinstance(inherited, property) and inherited.fset:
        inherited.fset(module, value)
        return False
    if not isinstance(value, kind) and value is not None and value is state[key][name]:
        return False  # a fast weight, assigned to its own name
    _check(module, key, kind, name, value)
    registry = getattr(module, key)
    if name not in registry:
        remove(module, name)
        state.pop(name, None)
        # A default in the class, or a wrapped module's attribute, which the member now hides. A
        # wrapper's __getattr__ cannot be asked before it has the child that it passes names to.
        if key == "_modules" or hasattr(module, name):
            registry[name] = None
            if not module._intercepts_members and type(registry) is Registry:
                state[name] = None
    elif name in state:
        state[name] = registry[name]  # in case an ordinary attribute was hiding the member
    return True
