"""A compiled step: the guards that say when it applies, its program, and its effects on Python."""

from __future__ import annotations

import operator
from collections.abc import Container
from typing import Any

from tinydnn import _core
from tinydnn._compile import passes
from tinydnn._compile.check import Footprint
from tinydnn._compile.lower import lower
from tinydnn._compile.state import Place, has_grad, size
from tinydnn._compile.structure import filled, same
from tinydnn._compile.trace import Store, Trace
from tinydnn._core import Array
from tinydnn._tape import Flow, Node, wrap
from tinydnn._tensor import Tensor


class Guards:
    """The values that some places must still hold."""

    def __init__(self, expected: list[tuple[Place, Any]]) -> None:
        self._expected: list[tuple[Place, Any]] = []
        self._by_value: list[tuple[Place, Any]] = []
        self._native = _core.Guards()
        for place, value in expected:
            if place.get is has_grad and not value:
                place, value = Place(getattr, place.holder, "_grad", place.path), None
            if place.get in (getattr, operator.getitem, size):
                self._native.add(
                    (getattr, operator.getitem, size).index(place.get),
                    place.holder,
                    place.key,
                    value,
                )
                self._expected.append((place, value))
            else:
                self._by_value.append((place, value))

    def hold(self) -> bool:
        at = -1
        while (at := self._native.first_change(at + 1)) >= 0:
            place, value = self._expected[at]
            if not same(place.read(), value):
                return False
        for place, value in self._by_value:
            if (now := place.read()) is not value and not same(now, value):
                return False
        return True


class _Spent(Node):
    """Stands for the tape of a result, which a replay does not build."""

    __slots__ = ()

    def _backward(self, grad: Any, wanted: Container[Node] | None, retain: bool) -> Flow:
        raise RuntimeError(
            f"{self._name}: this result of a compiled step has no graph to backward through; "
            "detach() it, or move that backward() into the step"
        )


class Replay:
    def __init__(self, trace: Trace, guards: list[tuple[Place, Any]], stores: list[Store]) -> None:
        self.work = trace.work()
        graph = trace.graph()
        self.footprint = Footprint(graph, trace.stores)
        passes.optimize(graph)
        self._program, self._numbers, live = lower(graph)
        self._live = [(settings, _zeros(settings)) for settings in live]
        self._guards, self._pinned = Guards(guards), trace.pinned
        self._own = {id(tensor) for tensor, _ in trace.state.tensors.values() if tensor._node}
        self._own -= {id(tensor) for _, tensor in trace.pinned}
        self.cleared, self._result = trace.cleared, trace.result
        self._nodes = [
            (i, node if node is Node else _Spent(str(node), ref.shape, ref.dtype))
            for i, (node, ref) in enumerate(
                zip(trace.nodes, trace.results, strict=True), len(graph.inputs)
            )
            if node
        ]
        self._grads: list[tuple[Tensor, int]] = []  # the common stores, kept apart for speed
        self._stores: list[Store] = []
        for store in trace.stores + stores:
            holder = store.place.holder
            if (
                store.place.key == "_grad"
                and isinstance(holder, Tensor)
                and type(store.outline) is int
            ):
                self._grads.append((holder, store.outline))
            else:
                self._stores.append(store)

    def applies(self, inputs: list[Tensor]) -> bool:
        for number, tensor in self._pinned:
            if inputs[number] is not tensor:
                return False
        for settings, zeros in self._live:
            if _zeros(settings) != zeros:
                return False
        return self._own.isdisjoint(map(id, inputs)) and self._guards.hold()

    def compute(self, inputs: list[Tensor]) -> list[Tensor] | None:
        """Run the program. The inputs and then the new tensors, or None if it cannot run now."""
        numbers = self._numbers
        for settings, _ in self._live:
            numbers = [*numbers, *settings.read(settings.group)]
        for tensor in self.cleared:  # the new gradients can then take their memory
            tensor._grad = None
        arrays: list[Array] | None = self._program.run([each._array for each in inputs], numbers)
        return None if arrays is None else [*inputs, *map(wrap, arrays)]

    def finish(self, tensors: list[Tensor]) -> Any:
        """Make the step's assignments, and return its result."""
        for number, node in self._nodes:
            if node is Node:
                tensors[number].requires_grad_()
            else:
                tensors[number]._node = node
        for tensor, number in self._grads:
            tensor._grad = tensors[number]
        for place, outline in self._stores:
            if type(place.holder) is int:
                place = place._replace(holder=tensors[place.holder])
            place.write(filled(outline, tensors))
        return filled(self._result, tensors)


def _zeros(settings: Any) -> list[bool]:
    return [not settings.group[key] for key in settings.switches]
