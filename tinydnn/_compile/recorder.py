"""Watching one run of a captured step, and turning its kernel calls into calls on blocks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

from tinydnn import _core
from tinydnn._autograd.caller import Line, users_line
from tinydnn._autograd.capturing import Notes, Settings
from tinydnn._autograd.tape import wrap
from tinydnn._compile.graph import Block, Call, Ref, copy
from tinydnn._core import Array, Memory, dtype
from tinydnn._numpy import array_to_numpy
from tinydnn._tensor import Tensor

_tags = itertools.count(1)


def refuse(line: Line, reason: str) -> NoReturn:
    raise RuntimeError(f"capture: at {line.file}:{line.number} {reason}")


def parameter_ids(groups: list[dict[str, Any]]) -> list[int]:
    return [id(each) for group in groups for each in group["params"]]


class Owner(NamedTuple):
    """A tensor whose ``.grad`` the step uses, as it was when the step first did."""

    tensor: Tensor
    grad: Tensor | None
    replaced: bool  # whether the step began by replacing the gradient, so that it does not matter


class Recorder(Notes):
    """It holds none of the step's own arrays, which die as usual."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.numbers: list[float] = []
        self.live: dict[tuple[int, object], tuple[Settings, range]] = {}  # and their numbers
        self.groups: list[tuple[list[dict[str, Any]], list[int]]] = []  # each optimizer's
        self.inputs: list[Block] = []
        self.owners: dict[int, Owner] = {}
        self.blocks: dict[int, tuple[Block, Memory]] = {}  # by the memory's id
        self.lines: dict[Block, Line] = {}  # where each was first used
        self.contents: dict[Block, bytes] = {}  # what Python put in a block, not a kernel
        self.versioned: dict[int, Memory] = {}  # older storages whose versions the step raises
        self.borrowed: list[Array] = []  # NumPy's memory that the step itself makes tensors of
        self.first_new = _core.storages_made()
        self._tagged: dict[int, tuple[Block, int]] = {}
        self._exposed: set[int] = set()

    def as_input(self, tensor: Tensor) -> Tensor:
        """A tensor over the same memory, marked so that it and its views are the next input."""
        array = tensor._array
        tag, block = next(_tags), Block("input", array.numel * array.dtype.itemsize)
        self.inputs.append(block)
        self._tagged[tag] = block, array.offset
        return wrap(_core.tagged(array, tag))

    def use_gradients(self, tensors: Iterable[Tensor], replacing: bool = False) -> None:
        for tensor in tensors:
            if id(tensor) in self.owners or Memory(tensor._array).id >= self.first_new:
                continue
            grad = None if replacing else tensor._grad
            self.owners[id(tensor)] = Owner(tensor, grad, replacing)
            if grad is not None and (grad.is_sparse or grad.requires_grad):
                self.refuse(
                    "the step uses a .grad from before the call that is sparse or has a graph; "
                    "begin the step with zero_grad()"
                )
            if grad is not None:
                grad._array = self.as_input(grad)._array

    def use_groups(self, groups: list[dict[str, Any]]) -> None:
        self.groups.append((groups, parameter_ids(groups)))

    def refuse(self, reason: str) -> NoReturn:
        refuse(users_line(), reason)

    def ref(self, array: Array, written: bool = False) -> Ref:
        tagged = self._tagged.get(_core.tag_of(array))
        block, start = tagged or (self._block(array, written), 0)
        if (
            written
            and block.kind == "held"
            and (storage := _core.storage_id(array)) < self.first_new
        ):
            self.versioned[storage] = Memory(array)
        elif written and block.kind == "held" and Memory(array).id >= self.first_new:
            self.refuse(  # we cannot tell whether each call would have had a new array
                "the step writes to a tensor that it has made with from_numpy() or as_tensor(); "
                "use tensor(), which copies, or make the tensor outside the step"
            )
        return Ref(block, array.offset - start, array.shape, array.strides, array.dtype)

    def _block(self, array: Array, written: bool) -> Block:
        memory = Memory(array)
        if memory.id in self.blocks:
            return self.blocks[memory.id][0]
        is_new = memory.id >= self.first_new
        block = Block("temporary" if is_new and not memory.borrowed else "held", memory.size)
        self.blocks[memory.id], self.lines[block] = (block, memory), users_line()
        if is_new and memory.borrowed:
            self.borrowed.append(array)
        elif is_new and (not written or memory.id in self._exposed):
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
        read = [self.ref(array) if array else None for array in inputs]
        written = [self.ref(array, True) if array else None for array in outputs]
        places = range(len(self.numbers), len(self.numbers) + len(scalars))
        self.numbers += scalars
        if scalars and (settings := self.settings):
            key = id(settings.group), settings.read
            known = self.live.setdefault(key, (settings, places))[1]
            if known is not places:
                del self.numbers[places.start :]
            if self.numbers[known.start : known.stop] != scalars:
                self.refuse("the step changes its optimizer's settings; do that outside")
            places = known
        self.calls.append(Call(kernel, written, read, attributes, [op], places))

    def exposed(self, array: Array) -> None:
        memory = Memory(array)
        if memory.id < self.first_new or memory.id in self.blocks:
            self.refuse(
                "the step reads a tensor's values in Python (as item(), an if, printing and a "
                "boolean mask do); return the tensor and read it outside, or use compile"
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
