"""Saving memory by recomputing part of a model in backward, instead of storing its results."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tinydnn._autograd.backward import grad
from tinydnn._autograd.modes import enable_grad, mode
from tinydnn._autograd.tape import Node, node_of, record_custom
from tinydnn._ops.generators import get_rng_state, set_rng_state
from tinydnn._tensor import Tensor

__all__ = ["checkpoint", "checkpoint_sequential"]

_Segment = Callable[..., Sequence[Any]]  # from tensors to the results that have gradients


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Call ``function(*args, **kwargs)`` without storing its intermediate results for backward.

    Backward calls it again, with the same random numbers and autocast setting. Parameters always
    get their gradients, so `use_reentrant` is ignored. No memory is saved if the function writes to
    an argument, or uses a non-leaf tensor that is not one of its arguments.
    """
    if not mode.enabled:
        return function(*args, **kwargs)
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    keys = [key for key, x in given.items() if isinstance(x, Tensor) and not x.is_sparse]
    inputs, count, names = [given.pop(key) for key in keys], len(args), list(kwargs)
    state, autocast = get_rng_state() if preserve_rng_state else None, mode.autocast

    def run(*tensors: Tensor) -> Any:
        values = {**given, **dict(zip(keys, tensors, strict=True))}
        return function(
            *(values[i] for i in range(count)), **{each: values[each] for each in names}
        )

    # Views, whose nodes tell an argument from the same tensor in the function's closure.
    views = [x.expand(x.shape) if x.requires_grad else x for x in inputs]
    versions, start = [x._array.version for x in inputs], Node._made()
    returned = run(*views)
    results = _as_list(returned)
    places = [i for i, each in enumerate(results) if _is_computed(each, inputs)]
    outputs = _at(results, places)
    leaves = _leaves(outputs, views, start)
    if leaves is None or not outputs or versions != [x._array.version for x in inputs]:
        return returned

    def again(*tensors: Tensor) -> list[Tensor]:
        with _as_before(state, autocast):
            return _at(_as_list(run(*tensors)), places)

    for place, result in zip(places, _deferred(again, inputs, leaves, outputs), strict=True):
        results[place] = result
    if not isinstance(returned, (tuple, list)):
        return results[0]
    return type(returned)(*results) if hasattr(returned, "_fields") else type(returned)(results)


def _is_computed(result: object, inputs: Iterable[Tensor]) -> bool:
    """A view of an argument keeps its own tape, so that a write to either reaches the other."""
    if not isinstance(result, Tensor) or not result.grad_fn:
        return False
    return not any(result._base is (x if x._base is None else x._base) for x in inputs)


def _at(values: Sequence[Any], places: Iterable[int]) -> list[Any]:
    return [values[place] for place in places]


def _as_list(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, (tuple, list)) else [returned]


@contextlib.contextmanager
def _as_before(state: Tensor | None, autocast: bool) -> Iterator[None]:
    now, before = get_rng_state(), mode.autocast
    try:
        mode.autocast = autocast
        if state is not None:
            set_rng_state(state)
        yield
    finally:
        mode.autocast = before
        if state is not None:
            set_rng_state(now)


def _leaves(outputs: Iterable[Tensor], inputs: Iterable[Tensor], start: int) -> list[Tensor] | None:
    """The leaves that the nodes made since `start` use. None if they use anything but `inputs`."""
    seen, leaves = {node_of(each) for each in inputs}, []
    waiting = [node_of(each) for each in outputs]
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        if node._is_leaf != (node._order < start):
            return None
        if not node._is_leaf:
            waiting += node._inputs()
        elif (leaf := node._sink()) is not None:
            leaves.append(leaf)
    return leaves


def _deferred(
    segment: _Segment, inputs: list[Tensor], leaves: list[Tensor], outputs: Sequence[Tensor]
) -> list[Tensor]:
    """`outputs` on one node, whose rule runs `segment` again."""
    tracked = [each.requires_grad for each in inputs]

    def rule(grads: Sequence[Tensor | None], _: object, *saved: Tensor) -> Sequence[Any]:
        used = [i for i, each in enumerate(grads) if each is not None]
        tensors = [*saved[: len(tracked)], *_at(grads, used)]
        flags = [*tracked, *(each.requires_grad for each in tensors[len(tracked) :])]
        pull = functools.partial(_gradients, segment, len(tracked), used, leaves, mode.enabled)
        found = pull(*(x.detach().requires_grad_(f) for x, f in zip(tensors, flags, strict=True)))
        places = [i for i, each in enumerate(found) if mode.enabled and node_of(each)]
        if places:  # the gradients are a segment too, so they can be differentiated in turn
            fresh = _deferred(
                lambda *given: _at(pull(*given), places), tensors, leaves, _at(found, places)
            )
            for place, each in zip(places, fresh, strict=True):
                found[place] = each
        return found

    sources = [*inputs, *leaves]
    return record_custom("checkpoint", [each._array for each in outputs], sources, rule, *sources)


def _gradients(
    segment: _Segment,
    count: int,
    used: list[int],
    leaves: list[Tensor],
    create_graph: bool,
    *tensors: Tensor,
) -> list[Any]:
    """For the first `count` tensors and the leaves. The rest are the used outputs' gradients."""
    inputs, start = tensors[:count], Node._made()
    with enable_grad():
        outputs = _at(segment(*inputs), used)
    reached = _leaves(outputs, tensors, start)
    if reached is None or not set(reached) <= set(leaves):
        raise RuntimeError("checkpoint: in backward, the function used other tensors than at first")
    # The leaves' hooks run when these gradients reach them on the outer tape.
    hooked = [(node, node._hooks) for node in map(node_of, leaves) if node and node._hooks]
    sources = [*inputs, *leaves]
    try:
        for node, _ in hooked:
            node._hooks = None
        wanted = [each for each in sources if each.requires_grad]
        found = iter(grad(outputs, wanted, tensors[count:], None, create_graph, allow_unused=True))
    finally:
        for node, hooks in hooked:
            node._hooks = hooks
    return [next(found) if each.requires_grad else None for each in sources]


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Call layers one after another, with a ``checkpoint`` for each segment but the last."""
    layers = list(functions)
    if not 0 < segments <= len(layers):
        raise ValueError(f"checkpoint_sequential: {len(layers)} layers make no {segments} segments")

    def run(first: int, end: int, value: Any) -> Any:
        return functools.reduce(lambda x, layer: layer(x), layers[first:end], value)

    size = len(layers) // segments
    for first in range(0, size * (segments - 1), size):
        input = checkpoint(run, first, first + size, input, preserve_rng_state=preserve_rng_state)
    return run(size * (segments - 1), len(layers), input)
