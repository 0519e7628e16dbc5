"""Which value in the graph each tensor holds, as views are taken and memory is written."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinydnn import _core
from tinydnn._autograd.tape import Tensor, wrap
from tinydnn._core import Array, Memory
from tinydnn._numpy import array_to_numpy
from tinydnn.onnx._arrays import Base, Step, TracedArray, Trail, is_tagged, plain, trail_of
from tinydnn.onnx._building import kind_of, positions, written_at
from tinydnn.onnx._graph import Shape, Value, constant, graph
from tinydnn.onnx._refusal import refuse, refuse_op, refuse_state
from tinydnn.onnx._sizes import Dynamic, example


class Follower:
    def __init__(self, named: Mapping[str, Tensor]) -> None:
        dense = {name: x._array for name, x in named.items() if not x.is_sparse}
        self._names = {_place(array): name for name, array in dense.items()}
        self._first_new = _core.storages_made()
        self._overwritten: set[int] = set()  # the ids of memory that began as constants
        self.exposed: set[int] = set()  # and of memory that NumPy may have a view of
        self.trails: dict[Trail, Tensor] = {}

    def close(self) -> None:
        """Make each tensor an ordinary one again, since the model may have kept some."""
        for trail, tensor in self.trails.items():
            trail.is_open, trail.plain = False, _core.tagged(trail.plain, 0)
            tensor._array = plain(tensor._array)

    def is_old(self, array: Array) -> bool:
        return Memory(plain(array)).id < self._first_new

    def is_tainted(self, array: Array) -> bool:
        """Whether it depends on the inputs, for an array that has lost its trail."""
        return is_tagged(array) or Memory(array).id in self._overwritten

    def varies(self, x: Any) -> bool:
        """Whether it depends on the inputs."""
        if isinstance(x, Dynamic):
            return x.sizes.is_open
        if not isinstance(x, Tensor) or x.is_sparse:
            return False
        trail = trail_of(x._array)
        return not trail.is_constant if trail else self.is_tainted(plain(x._array))

    # Following

    def traced(self, array: Array, value: Value, twin: Tensor | None = None) -> Tensor:
        """A new tensor that holds `value`. At some sizes it may share the memory of `twin`."""
        base = Base(array, value, graph().run)
        if twin is not None:
            base.twins = self.trail(twin).base.twins
            base.twins.append(base)
        if array.numel == 1 and not array.is_float:
            value.example = _core.observe(None, array.item)
        return self._follow(wrap(array), Trail(array, value.shape, base, (), True))

    def as_view(self, view: Tensor, of: Tensor, step: Step, shape: Shape, varies: bool) -> None:
        source = self.trail(of)
        steps = (*source.steps, step)
        self._follow(view, Trail(plain(view._array), shape, source.base, steps, varies))

    def trail(self, tensor: Tensor) -> Trail:
        """A constant that the model made is followed from here on, as it may yet be written."""
        if trail := trail_of(tensor._array):
            return trail
        array = plain(tensor._array)
        trail = Trail(array, array.shape, Base(array, None, graph().run), (), False)
        if not self.is_old(array):
            self._follow(tensor, trail)
        return trail

    def _follow(self, tensor: Tensor, trail: Trail) -> Tensor:
        self.trails[trail] = tensor
        tensor._array = TracedArray(trail)
        return tensor

    # Reading and writing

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
        whole = self.whole(trail.base)
        done, value = trail.base.written or ((), whole)
        if trail.steps[: len(done)] != done:
            done, value = (), whole
        return _through(trail.steps[len(done) :], value)

    def whole(self, base: Base) -> Value:
        if base.is_in_doubt:
            refuse(
                "a tensor is read after a write to what reshape(), contiguous() or the like made "
                "of it, and whether the two share memory depends on the sizes; clone() one of them"
            )
        if base.value and base.value.is_data and base.run != graph().run:
            refuse_state("the model reads a tensor that it computed in an earlier call")
        return base.value or self._constant(base.plain)

    def _constant(self, array: Array) -> Value:
        if self.is_tainted(array):
            refuse(
                "a tensor is read that shares memory with one that was written in place, in a way "
                "that export cannot follow; use an op that is not in place"
            )
        data = _core.observe(None, lambda: array_to_numpy(array))
        name = self._names.get(_place(array), "")
        return constant(data.astype(kind_of(array.dtype), copy=False), name)

    def write(self, target: Trail, before: Value, value: Value) -> None:
        """`before` is the whole of the target's base, from before the example was written."""
        base = target.base
        if base.value is None:
            memory = Memory(base.plain)
            if memory.borrowed or memory.id in self.exposed:
                refuse(
                    "the model writes in place to a tensor that NumPy may also read, where export "
                    "cannot follow it; clone() the tensor first"
                )
            self._overwritten.add(memory.id)
        for twin in base.twins:
            twin.is_in_doubt = twin is not base
        base.value, base.written, base.run = value, (target.steps, value), graph().run
        if target.steps:
            base.value = written_at(before, _through(target.steps, positions(before)), value)


def _place(array: Array) -> tuple[object, ...]:
    return Memory(array).id, array.offset, array.shape, array.strides, array.dtype


def _through(steps: tuple[Step, ...], value: Value) -> Value:
    for step in steps:
        value = step(value)
    return value
