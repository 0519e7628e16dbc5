"""One recorded run of a step: its kernel calls, its results, and what it did to Python's state."""

from __future__ import annotations

import gc
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from tinydnn import _core
from tinydnn._compile.graph import Block, Graph, Ref
from tinydnn._compile.mentions import Mentions
from tinydnn._compile.recorder import Line, Obstacle, Recorder
from tinydnn._compile.state import MOST_PLACES, Place, State, has_grad
from tinydnn._compile.structure import Leaves, holds_tensors, same
from tinydnn._grad_mode import mode
from tinydnn._recording import recording
from tinydnn._sparse import SparseTensor
from tinydnn._tape import Node, node_of, wrap
from tinydnn._tensor import Tensor


class Store(NamedTuple):
    """An assignment that a step makes, of a value with this outline."""

    place: Place  # a holder that is a number stands for that input
    outline: Hashable


class Trace:
    """Tensors are numbered: the inputs first, then the new ones that outlive the step."""

    def __init__(self, inputs: list[Tensor], state: State, mentions: Mentions, line: Line) -> None:
        self.state, self._mentions, self._line = state, mentions, line
        self._inputs = inputs
        # An argument that the step can also reach by itself must be that tensor again.
        self.pinned = [
            (i, tensor) for i, tensor in enumerate(inputs) if id(tensor) in state.tensors
        ]
        self.guards = dict(state.values)
        self.changed: dict[Hashable, Any] = {}  # the new values of places that hold no tensors
        self.moving: list[Place] = []  # places whose tensors should have been inputs
        self.stores: list[Store] = []
        self.cleared: list[Tensor] = []  # whose old gradients it drops without a look
        self.obstacle: Obstacle | None = None  # in what the step does
        self.doubt: Obstacle | None = None  # that may pass, such as state made on first use

    def run(self, step: Callable[[], Any], places: Iterable[Place], fullgraph: bool) -> Any:
        """Run the step eagerly. The tensors in `places` are among the inputs."""
        recorder = self.recorder = Recorder(fullgraph)
        known, modes = len(self._mentions.code), (mode.enabled, _core.settings())
        held = [(place, place.read()) for place in places]
        originals = [tensor._array for tensor in self._inputs]
        for tensor in self._inputs:
            tensor._array = recorder.as_input(tensor._array)
        owners: list[tuple[Any, Tensor, tuple[str, ...]]]
        owners = [(i, tensor, ()) for i, tensor in enumerate(self._inputs)]
        owners += [
            (tensor, tensor, path)
            for tensor, path in self.state.tensors.values()
            if not any(tensor is pin for _, pin in self.pinned)
        ]
        before = [(tensor._array, tensor._grad, tensor._node) for _, tensor, _ in owners]
        recording.notes = recorder
        try:
            result = _core.observe(recorder, lambda: self._mentions.collect(step))
            self.complete = len(self._mentions.code) == known  # whether the state missed nothing
            self.obstacle = recorder.obstacle
            if modes != (mode.enabled, _core.settings()):
                self._refuse("it leaves the grad mode or a global setting changed")
            if not self.obstacle:
                self._read_effects(result, held, owners, before)
        finally:
            recording.notes = None
            for tensor, original, (tagged, _, _) in zip(
                self._inputs, originals, before, strict=False
            ):
                if tensor._array is tagged:
                    tensor._array = original
            self._inputs = []
            recorder.roots.clear()
        return result

    def line_of(self, path: tuple[str, ...]) -> Line:
        lines = self._mentions.lines
        return next((lines[name] for name in reversed(path) if name in lines), self._line)

    def _refuse(self, reason: str, line: Line | None = None) -> None:
        self.obstacle = self.obstacle or Obstacle(line or self._line, reason)

    def _read_effects(
        self, result: Any, held: list[tuple[Place, Any]], owners: list[Any], before: list[Any]
    ) -> None:
        recorder = self.recorder
        leaves = self._leaves = Leaves(self._inputs, self.state.tensors)
        self.result = leaves.outline(result)
        self._used = {ref.block for call in recorder.calls for ref in call.given + call.writes()}
        self._consumed = {
            call.given[0].block for call in recorder.calls if call.kernel == "sparse SGD"
        }
        self._spared: list[Tensor] = []
        for place, old in held:
            if place.key != "_grad" and place.read() is not old:
                self._store(place, place.read())
        moving = {place.id for place, _ in held}
        for (holder, tensor, path), fields in zip(owners, before, strict=True):
            self._tensor_effects(holder, tensor, path, fields, moving)
        for name, (place, old) in self.state.values.items():
            if isinstance(place.holder, Tensor) and place.key in ("_array", "_node"):
                continue
            if not same(new := place.read(), old):
                self.changed[name] = new
                self.moving += [place] if holds_tensors(new) else []

        new = self.new = leaves.tensors[len(self._inputs) :]
        self.results = [recorder.ref(tensor._array) for tensor in new]
        # For each: None, Node for a leaf, or the name of the op that made it.
        self.nodes = [
            node and (Node if type(node) is Node else node._name) for node in map(node_of, new)
        ]
        for ref, tensor in zip(self.results, new, strict=True):
            ref.block.reordered = _core.Memory(tensor._array).reordered
        self._check_graphs(new, [fields[2] for fields in before[: len(self._inputs)]])
        if recorder.has_hidden_aliases():
            self._refuse("it writes a tensor that shares its memory with another through NumPy")
        if self.state.is_too_large():
            self._refuse(f"it can reach more than {MOST_PLACES:,} Python values")
        del self._leaves, self._spared

    def _store(self, place: Place, value: Any) -> None:
        self.stores.append(Store(place, self._leaves.outline(value)))

    def _is_used(self, tensor: Tensor) -> bool:
        leaves = Leaves()
        leaves.outline(tensor)
        known = (self.recorder.known(each._array) for each in leaves.tensors)
        return any(block in self._used for block in known)

    def _tensor_effects(
        self, holder: Any, tensor: Tensor, path: tuple[str, ...], before: Any, moving: set[Hashable]
    ) -> None:
        array, grad, node = before
        is_input = type(holder) is int

        def field(name: str, of: Any = holder) -> Place:
            return Place(getattr, of, name, path)

        if is_input or tensor._array is not array:
            self.guards.pop(field("_array", tensor).id, None)
        if tensor._array is not array:
            if (tensor._array.shape, tensor._array.dtype) != (array.shape, array.dtype):
                self._refuse("it gives a tensor data of another shape or dtype", self.line_of(path))
            self._store(field("data"), wrap(tensor._array))
            self.moving += [] if is_input else [field("_array")]
        if (tensor._node is None) != (node is None) and tensor.is_leaf:
            self._store(field("requires_grad"), node is None)
        elif tensor._node is not node:  # written in place, on the tape
            self.guards.pop(field("_node", tensor).id, None)
            self._spared.append(tensor)

        new, dropped = tensor._grad, False
        if not is_input and field("_grad").id not in moving:
            if grad is not None and self._is_used(grad):
                self.moving.append(field("_grad"))
            elif dropped := grad is not None and new is not grad:
                self.cleared.append(tensor)
            else:
                place = Place(has_grad, tensor, None, (*path, "grad"))
                self.guards[place.id] = place, grad is not None
        if (
            dropped
            and isinstance(new, SparseTensor)
            and all(self.recorder.known(rows._array) in self._consumed for _, rows in new._pieces)
        ):
            self._spared += [part for piece in new._pieces for part in piece]
        elif new is not grad:
            self._store(field("_grad"), new)

    def _check_graphs(self, new: list[Tensor], input_nodes: list[Node | None]) -> None:
        """A replay leaves no tape, and makes no tensors but `new`. Nobody may miss either."""
        recorder = self.recorder
        if recorder.roots and any(
            node and (type(node) is not Node or node._hooks) for node in input_nodes
        ):
            self._refuse(
                "its backward() reaches the hooks or the history of an argument; detach() it"
            )
        accounted = {recorder.known(tensor._array) for tensor in new + self._spared}
        for tensor in new + self._spared:
            spent = tensor.is_leaf
            for node in _graph_of(tensor):
                spent |= node in recorder.roots
                for value, version, _ in (each for saved in node._saved() for each in saved):
                    spent |= value is None and version is not None
                    if isinstance(value, _core.Array):
                        accounted.add(recorder.known(value))
            if not spent:
                self._refuse(
                    "it returns a tensor that still needs backward(); compile the whole step, with "
                    "backward() and the optimizer, or call it under no_grad()"
                )
        if self.complete and not self.obstacle and self._stray(accounted):
            gc.collect()
            if block := self._stray(accounted):
                calls = zip(recorder.calls, recorder.lines, strict=True)
                line = next(
                    at for call, at in calls if any(r.block is block for r in call.writes())
                )
                self.doubt = Obstacle(
                    line,
                    "it makes a tensor that it keeps in a growing list or an object; "
                    "return the tensor instead",
                )

    def _stray(self, accounted: set[Block | None]) -> Block | None:
        for block, memory in self.recorder.blocks.values():
            made = block.kind == "temporary" and block not in self.recorder.contents
            if made and block not in accounted and block in self._used and memory.is_alive():
                return block
        return None

    def settings(self) -> set[Hashable]:
        """The places that a replay reads anew, unless the user's own code names them too."""
        groups = {id(call.settings): call.settings for call in self.recorder.calls if call.settings}
        return {
            (id(settings.group), key)
            for settings in groups.values()
            for key in settings.keys
            if key not in self._mentions.strings
        }

    def work(self) -> list[Hashable]:
        """What it computes, call by call, in a form that is equal for equal runs."""
        recorder = self.recorder
        names: dict[Block, Hashable] = {
            block: ("input", i) for i, block in enumerate(recorder.inputs)
        }
        for number, (block, memory) in enumerate(recorder.blocks.values()):
            held = block.kind == "held"
            names[block] = ("held", memory.id) if held else (number, recorder.contents.get(block))

        def plain(refs: Iterable[Ref | None]) -> Hashable:
            return tuple(ref and (names[ref.block], *ref[1:]) for ref in refs)

        calls: list[Hashable] = [
            (
                call.kernel,
                plain(call.outputs + call.inputs),
                call.attributes,
                id(call.settings.group) if call.settings else repr(call.scalars),
            )
            for call in recorder.calls
        ]
        stores = tuple((store.place.id, store.outline) for store in self.stores)
        return [*calls, (plain(self.results), self.result, stores, tuple(self.nodes))]

    def first_difference(self, other: list[Hashable]) -> Line | None:
        pairs = enumerate(zip(self.work(), other, strict=False))
        lines = [*self.recorder.lines, self._line]
        return next((lines[i] for i, (ours, theirs) in pairs if ours != theirs), None)

    def graph(self) -> Graph:
        """This spends the trace: passes change the calls."""
        recorder = self.recorder
        return Graph(recorder.with_constants(self.results), recorder.inputs, list(self.results))


def _graph_of(tensor: Tensor) -> Iterator[Node]:
    stack = [node] if (node := node_of(tensor)) else []
    seen = set(stack)
    while stack:
        yield (node := stack.pop())
        stack += (fresh := set(node._inputs()) - seen)
        seen |= fresh
