"""A graph: kernel calls in order, on references into blocks of memory.

Calls write memory, so a pass that moves one must ask ``unchanged`` about what it reads.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tinydnn import _core
from tinydnn._core import Array
from tinydnn._core import dtype as DType

Shape = tuple[int, ...]
F32 = DType.float32

# What csrc declares about each kernel and each elementwise formula, by name.
KERNELS = {kernel.name: kernel for kernel in _core.kernels()}
FORMULAS = {formula.name: formula for formula in _core.formulas()}
_POSITIONS = {
    name: {
        slot.name: (is_output, index)
        for is_output, slots in ((True, kernel.outputs), (False, kernel.inputs))
        for index, slot in enumerate(slots)
    }
    for name, kernel in KERNELS.items()
}


@dataclass(eq=False)
class Block:
    """A piece of memory. Two blocks may overlap only if neither is written."""

    # A temporary is made by the calls. The others are older: a held block seldom changes from run
    # to run, and a constant, which holds Python's numbers, hardly ever.
    kind: Literal["temporary", "input", "held", "constant"]
    bytes: int
    array: Array | None = None  # its memory, unless each run is given that


class Ref(NamedTuple):
    """An array within a block. The offset and the strides count elements."""

    block: Block
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    @staticmethod
    def new(shape: Sequence[int], kind: DType = F32) -> Ref:
        """A contiguous array that fills a new temporary."""
        block = Block("temporary", math.prod(shape) * kind.itemsize)
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Ref(block, 0, tuple(shape), strides, kind)

    @staticmethod
    def number(value: float) -> Ref:
        array = _core.empty((), F32)
        _core.fill(array, value)
        return Ref(Block("constant", 4, array), 0, (), (), F32)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def is_dense(self) -> bool:
        """Whether it has no gaps and no repeats, in some order of its axes."""
        step = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride != step:
                return False
            step *= size
        return True

    def is_whole(self) -> bool:
        return self.numel * self.dtype.itemsize == self.block.bytes and self.is_dense()

    def broadcast_to(self, shape: Shape) -> Ref:
        """With a stride of 0 on each axis that has only one element, so equal arrays are equal."""
        axes = zip(self.shape, self.strides, strict=True)
        strides = (0,) * (len(shape) - len(self.shape)) + tuple(s * (n > 1) for n, s in axes)
        return Ref(self.block, self.offset, shape, strides, self.dtype)

    def same_strides(self, other: Ref) -> bool:
        """Whether both have the same shape and strides, ignoring axes of one element."""
        return self.broadcast_to(self.shape)[2:4] == other.broadcast_to(other.shape)[2:4]

    def is_same(self, other: Ref) -> bool:
        return self.broadcast_to(self.shape) == other.broadcast_to(other.shape)

    def pieces(self, parts: Iterable[Ref], axis: int) -> Iterator[Ref]:
        """Where each of `parts` lies, if this is their concatenation."""
        offset = self.offset
        for part in parts:
            yield self._replace(offset=offset, shape=part.shape)
            offset += part.shape[axis] * self.strides[axis]

    def layout(self) -> _core.Layout:
        return _core.Layout(self.shape, self.strides, self.dtype)


@dataclass(eq=False)
class Call:
    """One `launch`. ``call[name]`` is the operand that the kernel declares under that name."""

    kernel: str
    outputs: list[Ref | None]
    inputs: list[Ref | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    ops: list[str] = field(default_factory=list)  # the recorded ops, for the profiler to show
    scalars: range = range(0)  # where they are among the numbers that each run is given
    setup: bool = False  # whether it runs only when the weights that it reads have been written
    position: float = 0

    @staticmethod
    def of(kernel: str, attributes: dict[str, Any], /, **operands: Ref | None) -> Call:
        """A call with operands given by name. Optional ones may be left out."""
        declared = KERNELS[kernel]

        def take(slot: _core.Slot) -> Ref | None:
            return operands.pop(slot.name, None) if slot.optional else operands.pop(slot.name)

        outputs, inputs = list(map(take, declared.outputs)), list(map(take, declared.inputs))
        assert not operands, f"{kernel} has no operands called {list(operands)}"
        return Call(kernel, outputs, inputs, attributes)

    @property
    def declaration(self) -> _core.Kernel:
        return KERNELS[self.kernel]

    def get(self, name: str) -> Ref | None:
        """An optional operand, or the first of a variadic one."""
        is_output, index = _POSITIONS[self.kernel][name]
        return (self.outputs if is_output else self.inputs)[index]

    def __getitem__(self, name: str) -> Ref:
        ref = self.get(name)
        assert ref is not None, f"{self.kernel} was given no {name}"
        return ref

    def __setitem__(self, name: str, ref: Ref) -> None:
        is_output, index = _POSITIONS[self.kernel][name]
        (self.outputs if is_output else self.inputs)[index] = ref

    @property
    def out(self) -> Ref:
        assert self.outputs[0] is not None
        return self.outputs[0]

    @property
    def given(self) -> list[Ref]:
        """The inputs that are present."""
        return [ref for ref in self.inputs if ref]

    @property
    def formula(self) -> str | None:
        """The name of an elementwise call's formula."""
        return self.attributes["formula"].name if self.kernel == "elementwise" else None

    def reads(self) -> list[Ref]:
        return self.given + self.writes() if self.declaration.reads_outputs else self.given

    def writes(self) -> list[Ref]:
        return [ref for ref in self.outputs if ref]

    def has_plan(self) -> bool:
        """False if the kernel declines these operands."""
        layouts = [ref and ref.layout() for ref in self.outputs + self.inputs]
        return _core.has_plan(self.declaration, layouts, len(self.outputs), self.attributes)


def elementwise(formula: str, out: Ref, *inputs: Ref) -> Call:
    """A call that computes in float32."""
    attributes = dict(formula=FORMULAS[formula], parameters=(0, 0), compute=F32, in_place=False)
    return Call("elementwise", [out], list(inputs), attributes, [formula])


def copy(result: Ref, input: Ref, op: str = "copy") -> Call:
    return Call("copy", [result], [input], ops=[op])


class Graph:
    """The calls, with an index of who reads and writes each block. Change them only through it."""

    def __init__(
        self, calls: Iterable[Call], given: list[Block], returned: Iterable[Block]
    ) -> None:
        """Each run gets the memory of the `given` blocks, but for temporaries not `returned`."""
        self.given, self.returned = given, set(returned)
        self.assembled: set[Block] = set()  # blocks whose writers fill disjoint parts
        # Dicts serve as sets that keep their order.
        self._calls: dict[Call, None] = {}
        self._readers: defaultdict[Block, dict[Call, None]] = defaultdict(dict)
        self._writers: defaultdict[Block, dict[Call, None]] = defaultdict(dict)
        for position, call in enumerate(calls):
            self.add(call, position)

    def __iter__(self) -> Iterator[Call]:
        """The current calls in order, skipping any that are removed during the iteration."""
        return (call for call in self.ordered() if call in self._calls)

    def __contains__(self, call: Call) -> bool:
        return call in self._calls

    def ordered(self) -> list[Call]:
        return sorted(self._calls, key=lambda call: call.position)

    def renumber(self) -> None:
        """Give each call a distinct position, so that comparing positions gives their order."""
        for position, call in enumerate(self.ordered()):
            call.position = position

    def add(self, call: Call, position: float) -> Call:
        """Calls at one position run in the order in which they were added."""
        call.position, self._calls[call] = position, None
        for ref in call.reads():
            self._readers[ref.block][call] = None
        for ref in call.writes():
            self._writers[ref.block][call] = None
        return call

    def remove(self, *calls: Call) -> None:
        for call in calls:
            del self._calls[call]
            for ref in call.given + call.writes():
                self._readers[ref.block].pop(call, None)
                self._writers[ref.block].pop(call, None)

    def replace(self, old: Sequence[Call], new: Call) -> Call:
        """Put `new` in the place of the last of `old`, standing for all of their ops."""
        self.remove(*old)
        new.ops = [op for call in old for op in call.ops]
        return self.add(new, old[-1].position)

    def rewire(self, call: Call, changes: dict[Ref, Ref]) -> None:
        """Give a call other operands."""
        self.remove(call)
        call.outputs = [ref and changes.get(ref, ref) for ref in call.outputs]
        call.inputs = [ref and changes.get(ref, ref) for ref in call.inputs]
        self.add(call, call.position)

    def readers(self, block: Block) -> list[Call]:
        return list(self._readers[block])

    def writers(self, block: Block) -> list[Call]:
        return list(self._writers[block])

    def is_private(self, block: Block) -> bool:
        """Whether the block is a temporary that the step does not return."""
        return block.kind == "temporary" and block not in self.returned

    def producer(self, ref: Ref) -> Call | None:
        """The only call that writes the temporary that `ref` lies in."""
        writers = self._writers[ref.block]
        return next(iter(writers)) if ref.block.kind == "temporary" and len(writers) == 1 else None

    def consumer(self, ref: Ref) -> Call | None:
        """The only call that needs `ref`, a result that fills its block and is written once."""
        readers = self._readers[ref.block]
        alone = len(readers) == 1 and self.is_private(ref.block) and self.producer(ref)
        return next(iter(readers)) if alone and ref.is_whole() else None

    def unchanged(self, refs: Iterable[Ref], after: Call, before: Call | None = None) -> bool:
        """Whether nothing writes their blocks between two calls, or from one call to the end."""
        end = before.position if before else math.inf
        return not any(
            after.position < call.position < end
            for ref in refs
            for call in self._writers[ref.block]
        )
