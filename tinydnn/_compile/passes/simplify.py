"""Removing work that a step does not need."""

from __future__ import annotations

from collections.abc import Hashable

from tinydnn._compile.graph import F32, Block, Call, Graph, Ref, elementwise
from tinydnn._core import dtype


def rename_overwritten(graph: Graph) -> None:
    """Give a temporary a new block each time that all of it is overwritten, as in-place ops do.

    Most blocks then have one writer, which is what the other passes look for.
    """
    current: dict[Block, Block] = {}

    def renamed(ref: Ref) -> Ref:
        return (
            ref._replace(block=current[ref.block])
            if current.get(ref.block, ref.block) is not ref.block
            else ref
        )

    for call in graph:
        graph.remove(call)
        call.inputs = [ref and renamed(ref) for ref in call.inputs]
        for ref in call.writes():
            old = ref.block
            if old not in current:
                current[old] = old
            elif old.kind == "temporary" and not call.declaration.reads_outputs and ref.is_whole():
                current[old] = Block("temporary", old.bytes)
        call.outputs = [ref and renamed(ref) for ref in call.outputs]
        graph.add(call, call.position)
    graph.given = [current.get(block, block) for block in graph.given]
    graph.returned = {current.get(block, block) for block in graph.returned}


def _alias(graph: Graph, old: Block, new: Ref) -> None:
    """Make every use of `old` a use of the memory that starts at `new`."""
    for call in {*graph.readers(old), *graph.writers(old)}:
        refs = (ref for ref in call.given + call.writes() if ref.block is old)
        graph.rewire(
            call,
            {ref: ref._replace(block=new.block, offset=new.offset + ref.offset) for ref in refs},
        )


def eliminate_copies(graph: Graph) -> None:
    """Where a copy has the dtype and strides of its source, let the two share one block."""
    for call in graph:
        if call.kernel != "copy" or graph.producer(to := call.out) is not call:
            continue
        source = call["input"]
        if not (to.is_whole() and source.dtype is to.dtype and source.same_strides(to)):
            continue
        last = max(graph.readers(to.block), key=lambda each: each.position, default=call)
        if (
            graph.is_private(to.block)
            and graph.unchanged([source], call, last)
            and source.block not in (ref.block for ref in last.writes())
        ):
            graph.remove(call)
            _alias(graph, to.block, source)
        elif (
            graph.is_private(source.block) and source.is_whole() and graph.unchanged([source], call)
        ):
            graph.remove(call)
            _alias(graph, source.block, to)


def eliminate_common_subexpressions(graph: Graph) -> None:
    """Merge identical copies, such as the casts that autocast makes for each op on an array."""
    first: dict[Hashable, Call] = {}
    for call in graph:
        if call.kernel != "copy" or graph.producer(call.out) is not call or not call.out.is_whole():
            continue
        key = (call["input"], call.out[1:])
        earlier = first.get(key)
        if (
            earlier
            and graph.is_private(call.out.block)
            and graph.unchanged(call.given, earlier, call)
        ):
            graph.remove(call)
            _alias(graph, call.out.block, earlier.out)
        else:
            first[key] = call


def eliminate_dead_code(graph: Graph) -> None:
    for call in reversed(graph.ordered()):
        blocks = [ref.block for ref in call.writes()]
        unused = all(graph.is_private(block) and not graph.readers(block) for block in blocks)
        if unused and not call.declaration.must_run(call.attributes):
            graph.remove(call)


def fold_broadcasts(graph: Graph) -> None:
    """Let elementwise ops broadcast the gradient of a sum or a mean, so it is never stored."""
    for call in graph:
        if call.kernel != "broadcast_to" or graph.producer(out := call.out) is not call:
            continue
        readers = graph.readers(out.block)
        plain = all(
            reader.kernel == "elementwise"
            and all(ref == out for ref in reader.given if ref.block is out.block)
            for reader in readers
        )
        if plain and graph.is_private(out.block) and out.dtype in (F32, dtype.bfloat16):
            small = Ref.new(call["input"].shape, out.dtype)
            graph.remove(call)
            graph.add(
                elementwise("mul", small, call["input"], Ref.number(call.attributes["scale"])),
                call.position,
            )
            for reader in readers:
                graph.rewire(reader, {out: small.broadcast_to(out.shape)})
                reader.ops = ["broadcast_to", *reader.ops]
