"""Running a module's backward hooks, from two identity ops around its forward."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tinydnn._autograd.forward_mode import forward_mode
from tinydnn._autograd.modes import mode
from tinydnn._autograd.tape import mark_as_views, node_of, record_custom
from tinydnn._ops.creation import zeros
from tinydnn._tensor import Tensor

_Gradients = tuple[Tensor | None, ...]
_Hook = Callable[..., Any]


class BackwardHooks:
    """The hooks of one call of a module."""

    def __init__(self, module: object, pre_hooks: list[_Hook], hooks: list[_Hook]) -> None:
        self._module, self._pre_hooks, self._hooks = module, pre_hooks, hooks
        self._grad_output: _Gradients | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        # As in PyTorch, once one input needs a gradient, the hooks get one for every tensor.
        needed = any(map(node_of, args))
        self._inputs = [
            (each.shape, each.dtype) if needed and isinstance(each, Tensor) else None
            for each in args
        ]
        return _watched(args, self._at_inputs)

    def watch_output(self, output: Any) -> Any:
        if isinstance(output, tuple):
            return _watched(output, self._at_outputs)
        if not isinstance(output, Tensor):
            warnings.warn(
                f"{type(self._module).__name__}: backward hooks need an output that is a tensor or "
                f"a tuple, so they will not run for this {type(output).__name__}",
                stacklevel=2,
            )
        return _watched((output,), self._at_outputs)[0]

    def _at_outputs(self, grads: _Gradients) -> _Gradients:
        for hook in self._pre_hooks:
            grads = _replaced(grads, hook(self._module, grads), "grad_output")
        self._grad_output = grads
        if not any(self._inputs):  # so backward will never reach them
            self._at_inputs((None,) * len(self._inputs))
        return grads

    def _at_inputs(self, grads: _Gradients) -> _Gradients:
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is None:  # a second derivative, which did not come through the output
            return grads
        grads = tuple(
            zeros(kind[0], dtype=kind[1]) if kind and grad is None else grad
            for grad, kind in zip(grads, self._inputs, strict=True)
        )
        for hook in self._hooks:
            grads = _replaced(grads, hook(self._module, grads, grad_output), "grad_input")
        if not any(self._inputs) and any(grad is not None for grad in grads):
            raise RuntimeError("backward hook: it returned a gradient, but no input requires one")
        return grads


def _replaced(grads: _Gradients, new: Any, name: str) -> _Gradients:
    if new is None:
        return grads
    if not isinstance(new, Sequence) or len(new) != len(grads):
        got = f"{len(new)}" if isinstance(new, Sequence) else f"a {type(new).__name__}"
        raise RuntimeError(
            f"backward hook: expected None or a tuple of {len(grads)} for {name}, got {got}"
        )
    for old, grad in zip(grads, new, strict=True):
        if grad is not None and not isinstance(grad, Tensor):
            raise TypeError(f"backward hook: {name} cannot hold a {type(grad).__name__}")
        if old is not None and grad is not None and grad.shape != old.shape:
            raise RuntimeError(
                f"backward hook: it turned a gradient of shape {tuple(old.shape)} into one of "
                f"shape {tuple(grad.shape)}"
            )
    return tuple(new)


def _watched(values: tuple[Any, ...], visit: Callable[[_Gradients], _Gradients]) -> tuple[Any, ...]:
    """The same values, whose gradients pass through `visit` together."""
    places = [place for place, value in enumerate(values) if mode.enabled and node_of(value)]
    if not places:
        return values
    count, tensors = len(values), [values[place] for place in places]

    def rule(grads: list[Tensor | None], needs: list[bool]) -> list[Tensor | None]:
        if forward_mode.is_transposing:
            return grads
        passed = visit(tuple(map(dict(zip(places, grads, strict=True)).get, range(count))))
        return [passed[place] for place in places]

    results = list(values)
    aliases = record_custom("module hook", [each._array for each in tensors], tensors, rule)
    for place, alias in zip(places, aliases, strict=True):
        # A write would take the hook off the tape, so it raises, as it does in PyTorch.
        mark_as_views([alias], values[place], False)
        results[place] = alias
    kind: Any = type(values)
    return getattr(kind, "_make", kind)(results)  # type: ignore[no-any-return]
