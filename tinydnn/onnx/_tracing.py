"""One run of the model, in which each op both computes on the example and adds to the graph.

An op with a rule is intercepted. Every other kernel call is seen by the observer, which lets it run
on constants and refuses it on anything else. So what depends on an input never becomes a constant.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.interception import intercepting
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._autograd.trees import leaves, mapped, refilled
from tinydnn._core import Array, Memory
from tinydnn._numpy import array_to_numpy
from tinydnn._ops.destination import into
from tinydnn.onnx._arrays import Base, Step, TracedArray, Trail, is_tagged, plain, trail_of
from tinydnn.onnx._building import kind_of, positions, written_at
from tinydnn.onnx._graph import Packed, Value, cast, constant
from tinydnn.onnx._refusal import refuse, refuse_op, refuse_read, running, running_op
from tinydnn.onnx._rules import DECOMPOSITIONS, RULES, Rule
from tinydnn.onnx._sizes import Dynamic, example


def _inside(function: Callable[[Any], Any], tree: Any) -> Any:
    """``mapped``, which also goes into slices."""

    def leaf(x: Any) -> Any:
        is_slice = type(x) is slice
        return slice(*map(function, (x.start, x.stop, x.step))) if is_slice else function(x)

    return mapped(leaf, tree)


def _concrete(x: Any) -> Any:
    is_traced = isinstance(x, Tensor) and not x.is_sparse and trail_of(x._array)
    return wrap(plain(x._array)) if is_traced else example(x)


class _OnExample:
    """Runs an op on the example, unless it would change what the model keeps."""

    def __init__(self, first_new: int) -> None:
        self._first_new = first_new

    def run(self, call: Callable[[], Any]) -> Any:
        running.on_example = True
        try:
            return _core.observe(self, call)
        finally:
            running.on_example = False

    def launched(self, kernel: str, op: str, outputs: list[Any], *_: Any) -> None:
        if kernel != "random" and any(x and Memory(x).id < self._first_new for x in outputs):
            refuse(
                f"{running_op()} writes to a tensor that the model keeps, but an ONNX file has no "
                "state; use eval mode, or pass the tensor in and return its new value"
            )

    def exposed(self, array: Array) -> None:
        pass


def _place(array: Array) -> tuple[object, ...]:
    return Memory(array).id, array.offset, array.shape, array.strides, array.dtype


class Trace:
    def __init__(self, named: Mapping[str, Tensor]) -> None:
        dense = {name: x._array for name, x in named.items() if not x.is_sparse}
        self._names = {_place(array): name for name, array in dense.items()}
        self._first_new = _core.storages_made()
        self._overwritten: set[int] = set()  # the ids of memory that began as constants
        self._trails: dict[Trail, Tensor] = {}
        self._went_elsewhere = False
        self.used: set[int] = set()  # the memory from which constants were taken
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
        if any(x and not x.is_constant and x in self._trails for x in trails):
            self._went_elsewhere = True

    def close(self) -> None:
        """Make each tensor an ordinary one again, since the model may have kept some."""
        for trail, tensor in self._trails.items():
            trail.is_open, trail.plain = False, _core.tagged(trail.plain, 0)
            tensor._array = plain(tensor._array)

    # Tensors and values

    def traced(self, array: Array, value: Value) -> Tensor:
        """A tensor over memory of its own, which stands for `value`."""
        return self._follow(wrap(array), Trail(array, value.shape, Base(array, value), (), True))

    def _follow(self, tensor: Tensor, trail: Trail) -> Tensor:
        self._trails[trail] = tensor
        tensor._array = TracedArray(trail)
        return tensor

    def varies(self, x: Any) -> bool:
        """Whether it depends on the inputs."""
        if isinstance(x, Dynamic):
            return x.sizes.is_open
        if not isinstance(x, Tensor) or x.is_sparse:
            return False
        trail = trail_of(x._array)
        return not trail.is_constant if trail else self._is_tainted(plain(x._array))

    def _is_tainted(self, array: Array) -> bool:
        return is_tagged(array) or Memory(array).id in self._overwritten

    def value(self, x: Any) -> Any:
        """A tensor's value in the graph. Anything else stays as it is."""
        if isinstance(x, np.ndarray):
            return constant(x)
        if not isinstance(x, Tensor):
            return example(x) if isinstance(x, Dynamic) and not x.sizes.is_open else x
        if x.is_sparse:
            refuse_op("of a sparse tensor")
        trail = trail_of(x._array)
        if trail is None or trail.is_constant:
            return self._constant(plain(x._array))
        done, value = trail.base.written or ((), self._base_value(trail.base))
        if trail.steps[: len(done)] != done:
            done, value = (), self._base_value(trail.base)
        return _through(trail.steps[len(done) :], value)

    def _base_value(self, base: Base) -> Value:
        return self._constant(base.plain) if base.value is None else base.value

    def _constant(self, array: Array) -> Value:
        if self._is_tainted(array):
            refuse(
                "a tensor is read that shares memory with one that was written in place, in a way "
                "that export cannot follow; use an op that is not in place"
            )
        self.used.add(Memory(array).id)
        data = _core.observe(None, lambda: array_to_numpy(array))
        name = self._names.get(_place(array), "")
        return constant(data.astype(kind_of(array.dtype), copy=False), name)

    def _trail(self, tensor: Tensor) -> Trail:
        """A constant that the model made is followed from here on, as it may yet be written."""
        if trail := trail_of(tensor._array):
            return trail
        array = plain(tensor._array)
        trail = Trail(array, array.shape, Base(array, None), (), False)
        if not self._is_old(tensor):
            self._follow(tensor, trail)
        return trail

    def _is_old(self, tensor: Tensor) -> bool:
        return Memory(plain(tensor._array)).id < self._first_new

    # Ops

    def _any_varies(self, tree: Any) -> bool:
        found: list[Any] = []
        _inside(found.append, tree)
        return any(map(self.varies, found))

    def _decompose(self, function: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._any_varies((args, kwargs)):
            return op(*args, **kwargs)
        with intercepting(self._handlers):
            return function(*args, **kwargs)

    def _apply(self, rule: Rule, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (out := kwargs.pop("out", None)) is not None:
            result = self._apply(rule, op, *args, **kwargs)
            return self._decompose(into, into, op.__name__, out, result)
        args, kwargs, writes = rule.bind(args, kwargs)
        if not rule.is_random and not self._any_varies((args, kwargs)):
            result = op(*args, **kwargs)
            if rule.is_view and not args[0].is_sparse and not self._is_old(args[0]):
                self._follow_views(rule, args, kwargs, result, None)
            return result
        values, settings = _inside(self.value, (args, kwargs))
        before = self._base_value(self._trail(args[0]).base) if writes else None
        given, named = _inside(_concrete, (args, kwargs))
        result = _OnExample(self._first_new).run(functools.partial(op, *given, **named))
        found = rule.emit(values, settings, result=result, read=self.value)
        if before is not None:
            self._write(self._trail(args[0]), before, cast(found, values[0].kind))
            return args[0]
        if given and result is given[0] and found is values[0]:
            return args[0]
        if rule.is_view and self._follow_views(rule, args, kwargs, result, found):
            return result
        pairs = zip(leaves(result), leaves(found), strict=True)
        return refilled(result, [self._result(x, value) for x, value in pairs])

    def _result(self, tensor: Any, value: Value) -> Any:
        if not isinstance(tensor, Tensor):
            return tensor
        if not isinstance(value, Packed):
            value = cast(_checked(value, tensor), kind_of(tensor.dtype))
        return self.traced(plain(tensor._array), value)

    def _follow_views(self, rule: Rule, args: Any, kwargs: Any, result: Any, found: Any) -> bool:
        """Make the results views of the first argument, unless this call of the op copied it."""
        views, memory = leaves(result), Memory(plain(args[0]._array)).id
        if not views or Memory(plain(views[0]._array)).id != memory:
            return False
        source = self._trail(args[0])
        rest, settings = _inside(self.value, (args[1:], kwargs))

        def step(index: int, x: Value) -> Value:
            pieces: list[Value] = leaves(rule.emit((x, *rest), settings))
            return pieces[index]

        for index, view in enumerate(views):
            if view is not args[0]:
                shape = view.shape if found is None else _checked(leaves(found)[index], view).shape
                steps: tuple[Step, ...] = (*source.steps, functools.partial(step, index))
                array = plain(view._array)
                self._follow(view, Trail(array, shape, source.base, steps, found is not None))
        return True

    def _write(self, target: Trail, before: Value, value: Value) -> None:
        base = target.base
        if base.value is None:
            self._overwritten.add(Memory(base.plain).id)
        base.value, base.written = value, (target.steps, value)
        if target.steps:
            base.value = written_at(before, _through(target.steps, positions(before)), value)

    # What the observer is told

    def launched(
        self, kernel: str, op: str, outputs: list[Any], inputs: list[Any], *_: Any
    ) -> None:
        if kernel == "random" or any(x and self._is_tainted(x) for x in outputs + inputs):
            refuse_op()

    def exposed(self, array: Array) -> None:
        if self._is_tainted(array):
            refuse_read()


def _through(steps: tuple[Step, ...], value: Value) -> Value:
    for step in steps:
        value = step(value)
    return value


def _checked(value: Value, tensor: Tensor) -> Value:
    """A rule must give the shape that the op gave."""
    if tuple(map(example, value.shape)) != tensor.shape:
        refuse_op("with these arguments")
    return value
