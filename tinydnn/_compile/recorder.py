"""Turning the kernel calls that a step makes into calls on blocks."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from tinydnn import _core
from tinydnn._autograd.caller import Line, users_line
from tinydnn._autograd.recording import Notes
from tinydnn._compile.graph import Block, Call, Ref, copy
from tinydnn._core import Array, Memory, dtype
from tinydnn._numpy import array_to_numpy

_tags = itertools.count(1)


class GraphBreak(NamedTuple):
    """Why a step cannot be replayed."""

    line: Line
    reason: str

    def message(self) -> str:
        file, number = self.line
        return f"compile: the step cannot be replayed: at {file}:{number}, {self.reason}"


class Recorder(Notes):
    """Watches one run of a step. It holds none of the step's own arrays, which die as usual."""

    def __init__(self, fullgraph: bool) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.lines: list[Line] = []
        self.inputs: list[Block] = []
        self.graph_break: GraphBreak | None = None
        self.blocks: dict[int, tuple[Block, Memory]] = {}  # by the memory's id
        self.contents: dict[Block, bytes] = {}  # what Python put in a block, not a kernel
        self.first_new = _core.storages_made()
        self._tagged: dict[int, tuple[Block, int]] = {}
        self._exposed: set[int] = set()
        self._fullgraph = fullgraph

    def as_input(self, array: Array) -> Array:
        """The same array, marked so that it and its views count as the next input."""
        tag, block = next(_tags), Block("input", array.numel * array.dtype.itemsize)
        self.inputs.append(block)
        self._tagged[tag] = block, array.offset
        return _core.tagged(array, tag)

    def refuse(self, reason: str) -> None:
        self.graph_break = self.graph_break or GraphBreak(users_line(), reason)
        if self._fullgraph:
            raise RuntimeError(self.graph_break.message())

    def ref(self, array: Array, written: bool = False) -> Ref:
        tagged = self._tagged.get(_core.tag_of(array))
        block, start = tagged or (self._block(array, written), 0)
        if written and block.kind != "temporary" and _core.storage_id(array) < self.first_new:
            block.versioned = True
            block.array = array if block.kind == "held" else None
        return Ref(block, array.offset - start, array.shape, array.strides, array.dtype)

    def known(self, array: Array) -> Block | None:
        """The array's block, if the step has used it."""
        found = self._tagged.get(_core.tag_of(array)) or self.blocks.get(Memory(array).id)
        return found[0] if found else None

    def _block(self, array: Array, written: bool) -> Block:
        memory = Memory(array)
        if memory.id >= self.first_new and memory.borrowed and written:
            self.refuse("it writes into a NumPy array; call from_numpy() outside the step")
        if memory.id in self.blocks:
            return self.blocks[memory.id][0]
        block = Block("temporary", memory.size)
        self.blocks[memory.id] = block, memory
        if memory.id < self.first_new:
            block.kind, block.array = "held", array
        elif not written or memory.id in self._exposed:
            self.contents[block] = memory.contents()
        return block

    def launched(
        self,
        kernel: str,
        op: str,
        outputs: list[Array | None],
        inputs: list[Array | None],
        attributes: dict[str, Any],
        scalars: list[float],
    ) -> None:
        if self.graph_break:
            return
        read = [self.ref(array) if array else None for array in inputs]
        written = [self.ref(array, True) if array else None for array in outputs]
        settings = self.settings if scalars else None
        self.calls.append(Call(kernel, written, read, attributes, [op], scalars, settings))
        self.lines.append(users_line())

    def exposed(self, array: Array) -> None:
        memory = Memory(array)
        if memory.id < self.first_new or memory.id in self.blocks:
            self.refuse(
                "it reads a tensor's values in Python (as item(), an if, printing and a boolean "
                "mask do); return the tensor and read it outside"
            )
        self._exposed.add(memory.id)  # NumPy is filling a new tensor

    def with_constants(self, results: list[Ref]) -> list[Call]:
        """The calls, after copies that restore the initial values of blocks that Python filled."""
        changing = {ref.block for call in self.calls for ref in call.writes()}
        changing.update(ref.block for ref in results)
        fills = []
        for block, contents in self.contents.items():
            array = _core.empty((len(contents),), dtype.uint8)
            array_to_numpy(array).data[:] = contents
            if block not in changing:
                block.kind, block.array = "constant", array
                continue
            to = Ref(block, 0, array.shape, (1,), dtype.uint8)
            source = to._replace(block=Block("constant", block.bytes, array))
            fills.append(copy(to, source))
        return fills + self.calls

    def has_hidden_aliases(self) -> bool:
        """Whether it writes a held block that, through NumPy, shares memory with another."""
        written = {ref.block for call in self.calls for ref in call.writes()}
        held = [pair for pair in self.blocks.values() if pair[0].kind == "held"]
        return any(
            block is not other
            and (block in written or other in written)
            and ours.address < theirs.address + theirs.size
            and theirs.address < ours.address + ours.size
            for block, ours in held
            if ours.borrowed
            for other, theirs in held
        )
