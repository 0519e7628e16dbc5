"""A compiled step: the guards that say when it applies, its program, and its effects on Python."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

from tinydnn import _core
from tinydnn._autograd.modes import enable_grad
from tinydnn._autograd.tape import Node, record, wrap
from tinydnn._compile import passes
from tinydnn._compile.check import Footprint
from tinydnn._compile.graph import Ref
from tinydnn._compile.lower import lower
from tinydnn._compile.state import Place, class_member, contents, has_grad, item, size
from tinydnn._compile.structure import filled, same
from tinydnn._compile.trace import Store, Trace
from tinydnn._core import Guard
from tinydnn._tensor import Tensor
from tinydnn.nn.modules._registry import Registry

_NATIVE: dict[object, Guard] = {getattr: Guard.attribute, item: Guard.item, size: Guard.length}


class Guards:
    """The values that some places must still hold."""

    def __init__(self, expected: list[tuple[Place, Any]]) -> None:
        self.last_used = 0
        self._expected = expected
        self._kept: list[object] = []  # the native guards own nothing
        self._native = _core.Guards()
        for (get, holder, key, _), value in expected:
            if get is has_grad:
                kind, key, value = Guard.unlike if value else Guard.attribute, "_grad", None
            elif get is class_member or (get is size and isinstance(holder, type)):
                kind, holder = Guard.length if get is size else Guard.item, vars(holder)
            elif get is contents and (
                type(holder) in (dict, defaultdict, Registry)
                or (type(holder) is OrderedDict and not value)  # it keeps its order elsewhere
            ):
                kind = Guard.keys
            else:
                kind = _NATIVE.get(get, Guard.other)
            self._kept.append((holder, key))
            self._native.add(kind, holder, key, value)

    def hold(self) -> bool:
        at = -1
        while (at := self._native.first_change(at + 1)) >= 0:
            place, value = self._expected[at]
            if not same(place.read(), value):
                return False
        return True


def _spent(name: str, result: Ref) -> Node | None:
    """Stands for the tape of a result, which a replay does not build."""

    def refuse(grad: Tensor) -> Tensor:
        raise RuntimeError(
            f"{name}: this result of a compiled step has no graph to backward through; "
            "detach() it, or move that backward() into the step"
        )

    scalar = _core.empty((), result.dtype)
    with enable_grad():
        source = wrap(scalar).requires_grad_()
        return record(name, scalar.expand(result.shape), (source, refuse))._node


class Replay(Guards):
    def __init__(self, trace: Trace, guards: list[tuple[Place, Any]], stores: list[Store]) -> None:
        super().__init__(guards)
        self.work = trace.work()
        self.overlaps = 0  # calls that could not be replayed, since their tensors shared memory
        graph = trace.graph()
        self.footprint = Footprint(graph, trace.stores)
        passes.optimize(graph)
        self._program, self._numbers, live = lower(graph)
        self._live, self._pinned = live, trace.pinned
        self._switches = [(s.group, key, not s.group[key]) for s in live for key in s.switches]
        self._own = {id(tensor) for tensor, _ in trace.state.tensors.values() if tensor._node}
        self._own -= {id(tensor) for _, tensor in trace.pinned}
        self.cleared, self._result = trace.cleared, trace.result
        self._nodes = [
            (i, None if node is Node else _spent(str(node), ref))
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

    def applies(self, inputs: Sequence[Tensor]) -> bool:
        for number, tensor in self._pinned:
            if inputs[number] is not tensor:
                return False
        if not (self._own.isdisjoint(map(id, inputs)) and self.hold()):
            return False
        for group, key, zero in self._switches:  # noqa: SIM110, as all() is slower
            if (not group[key]) != zero:
                return False
        return True

    def compute(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """Run the program. The inputs and then the new tensors, or None if it cannot run now."""
        numbers = self._numbers
        for settings in self._live:
            numbers = [*numbers, *settings.read(settings.group)]
        for tensor in self.cleared:  # the new gradients can then take their memory
            tensor._grad = None
        tensors: list[Tensor] | None = self._program.run(inputs, numbers)
        if tensors is None and not self._program.is_running():
            self.overlaps += 1
        return tensors

    def finish(self, tensors: list[Tensor]) -> Any:
        """Make the step's assignments, and return its result."""
        for number, node in self._nodes:
            if node:
                tensors[number]._node = node
            else:
                tensors[number].requires_grad_()
        for tensor, number in self._grads:
            tensor._grad = tensors[number]
        for place, outline in self._stores:
            if type(place.holder) is int:
                place = place._replace(holder=tensors[place.holder])
            place.write(filled(outline, tensors))
        return filled(self._result, tensors)
