"""Modules as functions of their parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tinydnn._ops.join import stack
from tinydnn._tensor import Tensor
from tinydnn._types import type_name

if TYPE_CHECKING:
    from tinydnn.nn.modules.module import Module

Model = TypeVar("Model", bound="Module")
# The dict that holds a member, and its key there.
_Place = tuple[dict[str, Any], str]


def _members(module: Module, prefix: str = "") -> Iterator[tuple[str, _Place]]:
    for registry in (module._parameters, module._buffers):
        for key in registry:
            yield prefix + key, (registry, key)
    for key, child in module._modules.items():
        if child is not None:
            yield from _members(child, f"{prefix}{key}.")


def _attribute(module: Module, name: str) -> _Place:
    """The place of a tensor that is neither a parameter nor a buffer."""
    path, _, key = name.rpartition(".")
    return vars(module.get_submodule(path)), key


def _merged(given: Any) -> dict[str, Tensor]:
    parts = [given] if isinstance(given, Mapping) else given
    if not isinstance(parts, Sequence) or not all(isinstance(x, Mapping) for x in parts):
        raise ValueError(
            f"functional_call: expected a dict or a sequence of dicts, got a {type_name(given)}"
        )
    merged: dict[str, Tensor] = {}
    for part in parts:
        if repeated := sorted(merged.keys() & part.keys()):
            raise ValueError(f"functional_call: {repeated} are in more than one of the dicts")
        merged.update(part)
    for name, value in merged.items():
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"functional_call: {name!r} must be a tensor, got a {type_name(value)}")
    return merged


def _tie(values: dict[str, Tensor], places: dict[str, _Place]) -> None:
    """Give all the names of a tensor the value that one of them was given."""
    first: dict[int, str] = {}
    originals = {name: registry[key] for name, (registry, key) in places.items()}
    for name in values:
        if (original := originals.get(name)) is None:
            continue
        if values[other := first.setdefault(id(original), name)] is not values[name]:
            raise ValueError(
                f"functional_call: {other!r} and {name!r} are tied, but were given different "
                "values; pass tie_weights=False"
            )
    for name, original in originals.items():
        if id(original) in first:
            values[name] = values[first[id(original)]]


_ABSENT = object()


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call `module` with the given tensors in place of its parameters and buffers of those names.

    With `tie_weights`, a tensor that the module has under several names is replaced under all of
    them. With `strict`, the names must be exactly those of its parameters and buffers.
    """
    args = () if args is None else args if type(args) is tuple else (args,)
    with standing_in(module, parameter_and_buffer_dicts, tie_weights, strict):
        return module(*args, **(kwargs or {}))


@contextlib.contextmanager
def standing_in(
    module: Module, given: Any, tie_weights: bool = True, strict: bool = False
) -> Iterator[None]:
    values, places = _merged(given), dict(_members(module))
    if tie_weights:
        _tie(values, places)
    if strict:
        names = {name for name, (registry, key) in places.items() if registry[key] is not None}
        if missing := sorted(names - values.keys()):
            raise RuntimeError(f"functional_call: missing key(s) {missing}")
        if unexpected := sorted(values.keys() - names):
            raise RuntimeError(f"functional_call: unexpected key(s) {unexpected}")
    swaps = [(name, *(places.get(name) or _attribute(module, name))) for name in values]
    originals = [registry.get(key, _ABSENT) for _, registry, key in swaps]
    try:
        for name, registry, key in swaps:
            registry[key] = values[name]
        yield
    finally:
        for name, registry, key in swaps:
            # What the module has assigned to one of these names belongs to the caller.
            now = registry.get(key)
            if now is not values[name] and isinstance(given, MutableMapping) and name in given:
                given[name] = now
        for (_, registry, key), original in zip(swaps, originals, strict=True):
            if original is _ABSENT:
                registry.pop(key, None)
            else:
                registry[key] = original


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The models' parameters and buffers, each stacked along a new first dim, for ``vmap``.

    The stacked parameters are new leaves, which an optimizer can train.
    """
    if len({(type(model).__name__, model.training) for model in models}) != 1:
        raise RuntimeError(
            "stack_module_state: expected one or more models of one class, all training or all not"
        )

    def stacked(named: Callable[[Module], Iterator[tuple[str, Tensor]]]) -> dict[str, Tensor]:
        states, result = [dict(named(model)) for model in models], {}
        if any(state.keys() != states[0].keys() for state in states):
            raise RuntimeError("stack_module_state: the models' members have different names")
        for name, first in states[0].items():
            if any(state[name].requires_grad != first.requires_grad for state in states):
                raise RuntimeError(f"stack_module_state: {name!r} is frozen in only some models")
            together = stack([state[name].detach() for state in states])
            result[name] = together.requires_grad_(first.requires_grad)
        return result

    return stacked(lambda x: x.named_parameters()), stacked(lambda x: x.named_buffers())


def replace_all_batch_norm_modules_(root: Model) -> Model:
    """Make each BatchNorm in `root` use only the batch's statistics, so that vmap can run it."""
    from tinydnn.nn.modules.batchnorm import _BatchNorm

    for module in root.modules():
        if isinstance(module, _BatchNorm):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
