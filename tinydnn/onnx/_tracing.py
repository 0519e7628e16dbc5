"""Running the model so that each op both computes on the example and adds to the graph.

An op with a rule is intercepted. Every other kernel call is seen by the observer, which lets it run
on constants and refuses it on anything else. So what depends on an input never becomes a constant.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tinydnn import _core
from tinydnn._autograd.interception import intercepting
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._autograd.trees import leaves, mapped, refilled
from tinydnn._core import Array, Memory
from tinydnn._ops.destination import into
from tinydnn._ops.generators import default_generator
from tinydnn.onnx._arrays import plain, trail_of
from tinydnn.onnx._building import is_fixed, kind_of
from tinydnn.onnx._following import Follower
from tinydnn.onnx._graph import Packed, Value, cast
from tinydnn.onnx._refusal import (
    refuse,
    refuse_op,
    refuse_read,
    refuse_state,
    running,
    running_op,
)  # fmt: skip
from tinydnn.onnx._rules import DECOMPOSITIONS, RULES, Rule
from tinydnn.onnx._sizes import Symbol, example


class Tracer:
    def __init__(self, follower: Follower) -> None:
        self._follower, self._went_elsewhere = follower, False
        self.overwritten: list[tuple[Array, Array]] = []  # older arrays, and what they held
        self._handlers = {op: functools.partial(self._apply, rule) for op, rule in RULES.items()}
        for op, function in DECOMPOSITIONS.items():
            self._handlers[op] = functools.partial(self._decompose, function)

    def run(self, function: Callable[[], Any]) -> Any:
        with intercepting(self._handlers, elsewhere=self._watch):
            result = _core.observe(self, function)
        if self._went_elsewhere:
            refuse("the model computes in another thread, where export cannot follow it")
        return result

    def _watch(self, arguments: Any) -> None:
        tensors = (x for x in leaves(arguments) if isinstance(x, Tensor) and not x.is_sparse)
        trails = (trail_of(x._array) for x in tensors)
        if any(x and not x.is_constant and x in self._follower.trails for x in trails):
            self._went_elsewhere = True

    # Intercepted ops

    def _any_varies(self, tree: Any) -> bool:
        found: list[Any] = []
        _inside(found.append, tree)
        return any(map(self._follower.varies, found))

    def _decompose(self, function: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._any_varies((args, kwargs)):
            return op(*args, **kwargs)
        with intercepting(self._handlers):
            return function(*args, **kwargs)

    def _apply(self, rule: Rule, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (out := kwargs.pop("out", None)) is not None:
            result = self._apply(rule, op, *args, **kwargs)
            return self._decompose(into, into, op.__name__, out, result)
        if kwargs.get("generator") is not None:
            refuse_op("with a generator")
        follower, (args, kwargs, writes) = self._follower, rule.bind(args, kwargs)
        if not rule.is_random and not self._any_varies((args, kwargs)):
            result = op(*args, **kwargs)
            if rule.is_view and _are_views(result, args[0]) and not follower.is_old(args[0]._array):
                self._follow_views(rule, args, kwargs, result, None)
            return result
        values, settings = _inside(follower.value, (args, kwargs))
        before = follower.whole(follower.trail(args[0]).base) if writes else None
        given, named = _inside(_concrete, (args, kwargs))
        result = self._on_example(functools.partial(op, *given, **named))
        found = rule.emit(values, settings, result=result, read=follower.value)
        if before is not None:
            follower.write(follower.trail(args[0]), before, cast(found, values[0].kind))
            return args[0]
        if rule.may_copy and not self._copies_alike(args[0]):
            return self._result(result, found, args[0])
        if given and result is given[0] and found is values[0]:
            return args[0]
        if rule.is_view and _are_views(result, args[0]):
            return self._follow_views(rule, args, kwargs, result, found)
        twin = next((x for x in leaves(args) if _are_views(result, x)), None)
        pairs = zip(leaves(result), leaves(found), strict=True)
        return refilled(result, [self._result(x, value, twin) for x, value in pairs])

    def _on_example(self, call: Callable[[], Any]) -> Any:
        running.on_example = True
        try:
            return call()
        finally:
            running.on_example = False

    def _copies_alike(self, x: Tensor) -> bool:
        """Whether the example's strides tell, for all sizes, if a reshape of `x` is a view."""
        trail = self._follower.trail(x)
        if is_fixed(trail.shape) and (not trail.base.value or is_fixed(trail.base.value.shape)):
            return True
        has_ones = any(isinstance(size, Symbol) and size.example == 1 for size in trail.shape)
        return not trail.steps and not has_ones and trail.plain.is_contiguous()

    def _result(self, tensor: Any, value: Value, twin: Tensor | None) -> Any:
        if not isinstance(tensor, Tensor):
            return tensor
        if not isinstance(value, Packed):
            value = cast(_checked(value, tensor), kind_of(tensor.dtype))
        return self._follower.traced(plain(tensor._array), value, twin)

    def _follow_views(self, rule: Rule, args: Any, kwargs: Any, result: Any, found: Any) -> Any:
        rest, settings = _inside(self._follower.value, (args[1:], kwargs))

        def step(index: int, x: Value) -> Value:
            pieces: list[Value] = leaves(rule.emit((x, *rest), settings))
            return pieces[index]

        for index, view in enumerate(leaves(result)):
            if view is not args[0]:
                shape = view.shape if found is None else _checked(leaves(found)[index], view).shape
                its_step = functools.partial(step, index)
                self._follower.as_view(view, args[0], its_step, shape, found is not None)
        return result

    # What the observer is told

    def launched(
        self, kernel: str, op: str, outputs: list[Any], inputs: list[Any], *_: Any
    ) -> None:
        kept = [x for x in outputs if x and self._follower.is_old(x)]
        if running.on_example:
            if kept and kernel != "random":
                refuse_state(f"{running_op()} writes to a tensor that the model keeps")
            return
        if kernel == "random" or any(x and self._follower.is_tainted(x) for x in outputs + inputs):
            refuse_op()
        for array in kept:
            if array.shares_storage(default_generator._state):
                refuse_op()
            copy = _core.observe(None, functools.partial(_core.copy, array, array.dtype))
            self.overwritten.append((array, copy))

    def exposed(self, array: Array) -> None:
        if running.on_example:
            return
        if self._follower.is_tainted(array):
            refuse_read()
        self._follower.exposed.add(Memory(array).id)


def _inside(function: Callable[[Any], Any], tree: Any) -> Any:
    """``mapped``, which also goes into slices."""

    def leaf(x: Any) -> Any:
        is_slice = type(x) is slice
        return slice(*map(function, (x.start, x.stop, x.step))) if is_slice else function(x)

    return mapped(leaf, tree)


def _concrete(x: Any) -> Any:
    is_traced = isinstance(x, Tensor) and not x.is_sparse and trail_of(x._array)
    return wrap(plain(x._array)) if is_traced else example(x)


def _are_views(result: Any, of: Any) -> bool:
    pair = [x for x in (*leaves(result)[:1], of) if isinstance(x, Tensor) and not x.is_sparse]
    return len(pair) == 2 and len({Memory(plain(x._array)).id for x in pair}) == 1


def _checked(value: Value, tensor: Tensor) -> Value:
    """A rule must give the shape that the op gave."""
    if tuple(map(example, value.shape)) != tensor.shape:
        refuse_op("with these arguments")
    return value
