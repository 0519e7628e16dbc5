"""One recorded run of a step: its kernel calls, its results, and what it did to Python's state."""

from __future__ import annotations

import gc
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from tinydnn import _core
from tinydnn._autograd.caller import Line
from tinydnn._autograd.modes import mode
from tinydnn._autograd.recording import Settings, recording
from tinydnn._autograd.tape import Node, node_of, wrap
from tinydnn._compile.graph import Block, Graph, Ref
from tinydnn._compile.mentions import Mentions
from tinydnn._compile.recorder import GraphBreak, Recorder
from tinydnn._compile.state import MOST_PLACES, Path, Place, State, has_grad, item
from tinydnn._compile.structure import Leaves, same, tensors_in
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import SparseTensor


class Store(NamedTuple):
    """An assignment that a step makes, of a value with this outline."""

    place: Place  # a holder that is a number stands for that input
    outline: Hashable


class _Owner(NamedTuple):
    """A tensor that is older than the step, as it was before the step."""

    holder: Tensor | int  # itself, or its number if it is an input
    tensor: Tensor
    path: Path
    array: _core.Array
    grad: Tensor | None
    node: Node | None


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
        self.obstacle: GraphBreak | None = None  # in what the step does
        self.doubt: GraphBreak | None = None  # that may pass, such as state made on first use

    def run(self, step: Callable[[], Any], given: Any, places: list[Place], fullgraph: bool) -> Any:
        """Run the step eagerly. The inputs are the tensors in `given` and in `places`."""
        recorder = self.recorder = Recorder(fullgraph)
        known, modes = len(self._mentions.code), (mode.enabled, _core.settings())
        self._first_order = Node._made()
        held = [(place, place.read()) for place in places]
        given = given, [value for _, value in held]
        outline = Leaves(self._inputs).outline(given)
        originals = [tensor._array for tensor in self._inputs]
        for tensor in self._inputs:
            tensor._array = recorder.as_input(tensor._array)
        pinned = {id(tensor) for _, tensor in self.pinned}
        found: list[tuple[Tensor | int, Tensor, Path]]
        found = [(i, tensor, ()) for i, tensor in enumerate(self._inputs)]
        found += [(t, t, path) for t, path in self.state.tensors.values() if id(t) not in pinned]
        owners = [_Owner(h, t, path, t._array, t._grad, t._node) for h, t, path in found]
        recording.notes = recorder
        try:
            result = _core.observe(recorder, lambda: self._mentions.collect(step))
            self.complete = len(self._mentions.code) == known  # whether the state missed nothing
            self.obstacle = recorder.graph_break
            if modes != (mode.enabled, _core.settings()):
                self._refuse("it leaves the grad mode or a global setting changed")
            if outline != Leaves(self._inputs).outline(given):
                self._refuse(
                    "it changes a list, dict or dataclass that it is given (copy it first), or "
                    "adds to a sparse .grad"
                )
            if not self.obstacle:
                self._read_effects(result, held, owners)
                self._check_state()
                self._check_settings()
        finally:
            recording.notes = None
            for original, owner in zip(originals, owners, strict=False):
                if owner.tensor._array is owner.array:
                    owner.tensor._array = original
            self._inputs = []
            recorder.roots.clear()
            recorder.differentiated.clear()
        return result

    def line_of(self, path: Path) -> Line:
        lines = self._mentions.lines
        return next((Line(*lines[name]) for name in reversed(path) if name in lines), self._line)

    def _refuse(self, reason: str, path: Path = ()) -> None:
        self.obstacle = self.obstacle or GraphBreak(self.line_of(path), reason)

    def _read_effects(
        self, result: Any, held: list[tuple[Place, Any]], owners: list[_Owner]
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
        for owner in owners:
            self._tensor_effects(owner, moving)
        for name, (place, old) in self.state.values.items():
            if isinstance(place.holder, Tensor) and place.key in ("_array", "_node"):
                continue
            if not same(now := place.read(), old):
                self.changed[name] = now
                self.moving += [place] if place.is_assignable and tensors_in(now) else []

        new = self.new = leaves.tensors[len(self._inputs) :]
        self.results = [recorder.ref(tensor._array) for tensor in new]
        # For each: None, Node for a leaf, or the name of the op that made it.
        self.nodes = [
            node and (Node if node._is_leaf else node._name) for node in map(node_of, new)
        ]
        for ref, tensor in zip(self.results, new, strict=True):
            ref.block.reordering = _core.Memory(tensor._array).reordering
        if self.complete:
            self._check_reach(owners)
        self._check_graphs(new)
        del self._leaves, self._spared

    def _check_state(self) -> None:
        """Refuse a step that depends on something that no guard can cover."""
        recorder, mentions = self.recorder, self._mentions
        if recorder.has_hidden_aliases():
            self._refuse("it writes a tensor that shares its memory with another through NumPy")
        if self.state.is_too_large():
            self._refuse(f"it can reach more than {MOST_PLACES:,} Python values")
        if (path := self.state.drawn_from()) is not None:
            self._refuse(
                "it draws from an iterator, or from Python's or NumPy's random numbers; pass "
                "such data as tensors",
                path,
            )
        for name in (n for tensor in self._inputs for n in vars(tensor) if n in mentions.values):
            self._refuse(f"it uses {name}, an attribute added to an argument's tensor", (name,))

    def _check_settings(self) -> None:
        """A replay reads an optimizer's settings before it starts, so the step may not set them."""
        recorder, before = self.recorder, self.state.values
        written = {ref.block for call in recorder.calls for ref in call.writes()}
        for call in recorder.calls:
            if not call.settings:
                continue
            group, read, keys, _ = call.settings
            old = {key: before.get((item, id(group), key), (0, group[key]))[1] for key in keys}
            assigned = any(store.place.holder is group for store in self.stores) or any(
                group[key] is not old[key] and tensors_in(group[key]) for key in keys
            )
            if assigned or any(recorder.known(each._array) in written for each in tensors_in(old)):
                self._refuse("it writes a tensor that is an optimizer's setting; do that outside")
            elif list(read(group | old)) != call.scalars:
                call.settings = Settings.fixed(group, call.scalars)

    def _store(self, place: Place, value: Any) -> None:
        self.stores.append(Store(place, self._leaves.outline(value)))

    def _is_used(self, grad: Tensor) -> bool:
        """A sparse one's indices do not count: they may be a tensor that the step has anyway."""
        values = (each._array for each in tensors_in(grad) if each._array.is_float)
        return any(self.recorder.known(array) in self._used for array in values)

    def _tensor_effects(self, owner: _Owner, moving: set[Hashable]) -> None:
        holder, tensor, path, array, grad, node = owner
        is_input = type(holder) is int

        def field(name: str, of: Any = holder) -> Place:
            return Place(getattr, of, name, path)

        if is_input or tensor._array is not array:
            self.guards.pop(field("_array", tensor).id, None)
        if tensor._array is not array:
            if (tensor._array.shape, tensor._array.dtype) != (array.shape, array.dtype):
                self._refuse("it gives a tensor data of another shape or dtype", path)
            self._store(field("data"), wrap(tensor._array))
            self.moving += [] if is_input else [field("_array")]
        if tensor._node is None and node is not None and not node._is_leaf:  # detach_()
            self._store(field("_node"), None)
            self._store(field("_base"), None)
        elif (tensor._node is None) != (node is None) and tensor.is_leaf:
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
            if not dropped or "grad" in self._mentions.values:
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

    def _check_reach(self, owners: list[_Owner]) -> None:
        """Of the nodes older than the step, its gradients may reach only guarded leaves."""
        recorder = self.recorder
        leaves = {id(owner.tensor): type(owner.holder) is int for owner in owners}
        for node in _graph_of(recorder.roots | recorder.differentiated):
            is_input = leaves.get(id(node._sink())) if node._is_leaf and node._sink else None
            if node._order < self._first_order and (is_input is None or (is_input and node._hooks)):
                self._refuse(
                    "its gradients reach the hooks of an argument, or the history of a tensor "
                    "made before the step; detach() it"
                )
        recorder.differentiated.clear()

    def _check_graphs(self, new: list[Tensor]) -> None:
        """A replay leaves no tape, and makes no tensors but `new`. Nobody may miss either."""
        recorder = self.recorder
        used_up = {node for node in _graph_of(recorder.roots) if not node._is_leaf}
        accounted = {recorder.known(tensor._array) for tensor in new + self._spared}
        for tensor in new + self._spared:
            graph = _graph_of([node_of(tensor)])
            spent = tensor.is_leaf or not used_up.isdisjoint(graph)
            for array in (array for node in graph for array in node._saved_arrays()):
                spent |= array is None
                accounted.add(recorder.known(array) if array else None)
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
                self.doubt = GraphBreak(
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
        """The places that need no guard, since only a replay's own reading of them counts."""
        every = [call.settings for call in self.recorder.calls if call.settings]
        fixed = {id(settings.group) for settings in every if not settings.keys}
        return {
            (id(group), key)
            for group, _, keys, _ in every
            for key in keys
            if key not in self._mentions.strings and id(group) not in fixed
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
            return tuple((names[ref.block], *ref[1:]) if ref else None for ref in refs)

        calls: list[Hashable] = [
            (
                call.kernel,
                plain(call.outputs + call.inputs),
                call.declaration.encode(call.attributes),
                id(call.settings.group)
                if call.settings and call.settings.keys
                else repr(call.scalars),
            )
            for call in recorder.calls
        ]
        stores = tuple((store.place.id, store.outline) for store in self.stores)
        return [*calls, (plain(self.results), self.result, stores, tuple(self.nodes))]

    def first_difference(self, other: list[Hashable]) -> Line | None:
        pairs = enumerate(zip(self.work(), other, strict=False))
        lines = [*self.recorder.lines, self._line]
        return next(
            (lines[min(i, len(lines) - 1)] for i, (ours, theirs) in pairs if ours != theirs), None
        )

    def graph(self) -> Graph:
        """This spends the trace: passes change the calls."""
        recorder = self.recorder
        return Graph(recorder.with_constants(self.results), recorder.inputs, list(self.results))


def _graph_of(ends: Iterable[Node | None]) -> set[Node]:
    stack = [node for node in ends if node]
    seen = set(stack)
    while stack:
        stack += (fresh := set(stack.pop()._inputs()) - seen)
        seen |= fresh
    return seen
