"""One recorded run of a captured step: what it has left behind, and doing that again."""

from __future__ import annotations

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from tinydnn import _core
from tinydnn._autograd.caller import Line, users_line
from tinydnn._autograd.capturing import Notes, capturing
from tinydnn._autograd.modes import enable_grad
from tinydnn._autograd.tape import Node, node_of, record, wrap
from tinydnn._compile.graph import Block, Graph
from tinydnn._compile.recorder import Recorder, parameter_ids, refuse
from tinydnn._compile.structure import Leaves, filled
from tinydnn._core import Memory
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import SparseTensor


def _layout(grad: Tensor | None) -> Hashable:
    if grad is None or grad.is_sparse or grad._node:
        return grad is not None
    return grad._array.shape, grad._array.strides, grad._array.dtype


def _without_graph(result: Tensor) -> Node | None:
    """Stands for the tape of a result, which a replay does not build."""

    def rule(grad: Tensor) -> Tensor:
        raise RuntimeError(
            "backward: a captured step's result has no graph; move backward() into the step, or "
            "use compile"
        )

    if (node := node_of(result)) is None:
        return None
    scalar = _core.empty((), result.dtype)
    with enable_grad():
        source = wrap(scalar).requires_grad_()
        return record(node._name, scalar.expand(result.shape), (source, rule))._node


class Recording:
    was_replayed = False

    def record(
        self, step: Callable[..., Any], structure: Hashable, inputs: Sequence[Tensor]
    ) -> Any:
        """Run the step on the arguments that `structure` and `inputs` make, and watch it."""
        recorder = self._recorder = Recorder()
        tagged = [recorder.as_input(tensor) for tensor in inputs]
        self._tags = [_core.tag_of(tensor._array) for tensor in tagged]
        args, kwargs = filled(structure, tagged)
        settings, capturing.notes = _core.settings(), recorder
        try:
            result = _core.observe(recorder, lambda: step(*args, **kwargs))
        finally:
            capturing.notes = None
        if settings != _core.settings():
            refuse(users_line(), "the step has left the grad mode or a global setting changed")
        for optimizer, places in recorder.live.values():
            if (
                list(optimizer.read(optimizer.group))
                != recorder.numbers[places.start : places.stop]
            ):
                refuse(
                    users_line(), "the step has changed its optimizer's settings; do that outside"
                )

        self._drop_used_rows()
        leaves, owners = Leaves(), recorder.owners.values()
        self._result = leaves.structure(result)
        self._nodes = [pair for pair in enumerate(map(_without_graph, leaves.tensors)) if pair[1]]
        self._grads = [
            (owner.tensor, leaves.structure(owner.tensor._grad))
            for owner in owners
            if owner.replaced or owner.tensor._grad is not owner.grad
        ]
        self._generation = Notes.generation
        self._found = [
            (owner.tensor, _layout(owner.grad)) for owner in owners if not owner.replaced
        ]
        self._cleared = [owner.tensor for owner in owners if owner.replaced]
        self._owners = [owner.tensor for owner in owners]
        recorder.owners = {}
        self._results = [recorder.ref(tensor._array) for tensor in leaves.tensors]
        self._memories = {
            ref.block: Memory(tensor._array)
            for ref, tensor in zip(self._results, leaves.tensors, strict=True)
        }
        handed_out = [wrap(tensor._array) for tensor in leaves.tensors]
        self._handed_out = set(map(id, handed_out))
        return self._finish(handed_out)

    def _drop_used_rows(self) -> None:
        """A sparse gradient that nobody keeps need not be stored on its way to plain SGD."""
        recorder = self._recorder
        used = {call["rows"].block for call in recorder.calls if call.kernel == "sparse SGD"}
        for owner in recorder.owners.values():
            grad = owner.tensor._grad
            if (
                owner.replaced
                and isinstance(grad, SparseTensor)
                and all(recorder.ref(rows._array).block in used for _, rows in grad._pieces)
            ):
                owner.tensor._grad = None

    def stray(self) -> Line | None:
        """Where the step has made or replaced a tensor that outlives it, besides its results."""
        recorder = self._recorder

        def find() -> Line | None:
            for block, memory in recorder.blocks.values():
                is_kept = block.kind == "held" or block in self._memories
                if memory.is_alive() != is_kept and (block.kind == "held" or not is_kept):
                    return recorder.lines[block]
            known = self._handed_out | {id(owner._grad) for owner in self._owners}
            for tensor, block in self._tensors_on_blocks():
                if block.kind != "held" and id(tensor) not in known:
                    return recorder.lines.get(block) or users_line()
            return None

        if find():
            gc.collect()
        return find()

    def _tensors_on_blocks(self) -> Iterator[tuple[Tensor, Block]]:
        """The live tensors over memory that the step has used. Kernels see only their arrays."""
        recorder = self._recorder
        for tensor in _core.tensors_over(list(recorder.blocks), self._tags):
            yield tensor, recorder.ref(tensor._array).block

    def compile(self) -> None:
        from tinydnn._compile import passes  # only now, since most programs never capture
        from tinydnn._compile.lower import lower

        recorder = self._recorder
        calls = recorder.with_constants(self._results)
        held = {block: memory for block, memory in recorder.blocks.values() if block.kind == "held"}
        fresh = [block for block in self._memories if block.kind == "temporary"]
        given = [*recorder.inputs, *held, *fresh]
        written = {ref.block for call in calls for ref in call.writes()}
        graph = Graph(calls, given, fresh)
        passes.optimize(graph)

        self._captured = captured = _core.Captured(lower(graph))
        for block in recorder.inputs:
            captured.add_input(block in written)
        for block, memory in held.items():
            captured.add_held(memory, block in written)
        for block in fresh:
            captured.add_fresh(self._memories[block])
        for tensor, block in self._tensors_on_blocks():
            if block.kind == "held":
                captured.watch(tensor)
        for memory in recorder.versioned.values():
            captured.add_version(memory)
        for ref in self._results:
            captured.add_result(_core.Place(given.index(ref.block), ref.offset, ref.layout()))
        self._numbers, self._borrowed = recorder.numbers, recorder.borrowed
        self._groups = recorder.groups
        self._live = [
            (s.read, s.group, slice(at.start, at.stop)) for s, at in recorder.live.values()
        ]
        self._switches = [
            (settings.group, key, not settings.group[key])
            for settings, _ in recorder.live.values()
            for key in settings.switches
        ]
        del self._recorder, self._results, self._memories, self._owners

    def is_stale(self) -> bool:
        """Whether it can never apply again."""
        for groups, ids in self._groups:
            if parameter_ids(groups) != ids:
                return True
        return self._generation != Notes.generation or self._captured.is_stale()

    def applies(self) -> bool:
        for tensor, layout in self._found:
            if _layout(tensor._grad) != layout:
                return False
        for group, key, zero in self._switches:
            if (not group[key]) != zero:
                return False
        return self._captured.is_unchanged()

    def replay(self, inputs: Sequence[Tensor]) -> tuple[Any] | None:
        """The step's result, in a tuple. None if the program cannot run now."""
        self.was_replayed, numbers = True, self._numbers.copy()
        for read, group, places in self._live:
            numbers[places] = read(group)
        if self._found:
            inputs = [*inputs, *(each._grad for each, _ in self._found if each._grad is not None)]
        for tensor in self._cleared:  # the new gradients can then take their memory
            tensor._grad = None
        tensors = self._captured.run(inputs, numbers)
        return None if tensors is None else (self._finish(tensors),)

    def _finish(self, tensors: list[Tensor]) -> Any:
        for number, node in self._nodes:
            tensors[number]._node = node
        for tensor, structure in self._grads:
            tensor._grad = (
                tensors[structure] if type(structure) is int else filled(structure, tensors)
            )
        return filled(self._result, tensors)
