"""From a graph to a native program, with its temporaries packed into one arena."""

from __future__ import annotations

import itertools
from collections import defaultdict

from tinydnn import _core
from tinydnn._compile.graph import Block, Call, Graph, Ref
from tinydnn._compile.passes.invariants import is_steady
from tinydnn._core import Place, Program, dtype

_ALIGNMENT = 64


def lower(graph: Graph) -> Program:
    calls = graph.ordered()
    offsets, arena_bytes = _arena(graph, calls)
    arena = len(graph.given)
    program = Program(arena, arena_bytes)
    numbered = {
        block: number for number, block in enumerate(graph.given) if not graph.is_private(block)
    }
    kept = {call: weight for call in calls if (weight := _steady_weight(graph, call))}
    watched = {ref.block for call in calls if call.setup for ref in call.given}
    for block in watched.union(weight.block for weight in kept.values()) & numbered.keys():
        program.watch(numbered[block])

    def place(ref: Ref) -> Place:
        block = ref.block
        if block in offsets:
            return Place(arena, offsets[block] // ref.dtype.itemsize + ref.offset, ref.layout())
        if block not in numbered:  # a constant, or a temporary that the setup fills
            array = block.array or _core.empty((block.bytes,), dtype.uint8)
            numbered[block] = program.add_own(array)
        return Place(numbered[block], ref.offset, ref.layout())

    for call in calls:
        fused = " + ".join(call.ops) if len(call.ops) > 1 else ""
        program.add_step(
            call.declaration,
            [ref and place(ref) for ref in call.outputs + call.inputs],
            len(call.outputs),
            call.attributes,
            call.scalars.start,
            call.kernel if fused else call.ops[0],
            fused,
            call.setup,
            call in kept,
        )
    return program


def _steady_weight(graph: Graph, call: Call) -> Ref | None:
    weight = call[name] if (name := call.declaration.keeps) else None
    return weight if weight and is_steady(graph, weight.block) else None


def _arena(graph: Graph, calls: list[Call]) -> tuple[dict[Block, int], int]:
    """Where each temporary lies, and the arena's size. Memory just freed is reused first, since
    it is still in cache."""
    last = {
        ref.block: call
        for call in calls
        for ref in call.given + call.writes()
        if graph.is_private(ref.block) and not any(c.setup for c in graph.writers(ref.block)[:1])
    }
    dying = defaultdict(list)
    for block, call in last.items():
        dying[call].append(block)
    offsets: dict[Block, int] = {}
    free: list[tuple[int, int]] = []  # (start, end), the newest last
    top = 0

    def room(block: Block) -> int:
        return -(-block.bytes // _ALIGNMENT) * _ALIGNMENT

    for call in calls:
        if (
            (old := _overwritable(call, dying[call]))
            and call.out.block in last
            and call.out.block not in offsets
            and old in offsets
        ):
            offsets[call.out.block] = offsets[old]
            dying[call].remove(old)
            if call.kernel == "elementwise":
                call.attributes["in_place"] = True
        for block in (ref.block for ref in itertools.chain(call.given, call.writes())):
            if block not in last or block in offsets:
                continue
            fits = [span for span in reversed(free) if span[1] - span[0] >= room(block)]
            span = min(fits, key=lambda span: span[1] - span[0], default=None)
            span = span or next((span for span in free if span[1] == top), None)
            start, end = span or (top, top)
            if span:
                free.remove(span)
            offsets[block], top = start, max(top, start + room(block))
            if start + room(block) < end:
                free.insert(0, (start + room(block), end))
        for block in dying[call]:
            start, end = offsets[block], offsets[block] + room(block)
            for span in [span for span in free if span[1] == start or span[0] == end]:
                free.remove(span)
                start, end = min(start, span[0]), max(end, span[1])
            free.append((start, end))
    return offsets, top


def _overwritable(call: Call, dying: list[Block]) -> Block | None:
    """An input that is read for the last time, and whose place an elementwise result can take."""
    if (
        call.kernel not in ("elementwise", "chain")
        or len(call.outputs) > 1
        or not call.out.is_whole()
    ):
        return None
    # Register 0 is the result. If a link before the last writes it, later ones may need the input.
    if call.kernel == "chain" and any(
        link["result"] == 0 for link in call.attributes["links"][:-1]
    ):
        return None
    for block in dying:
        refs = [ref for ref in call.given if ref.block is block]
        if refs and all(
            ref.is_whole() and ref._replace(block=call.out.block).is_same(call.out) for ref in refs
        ):
            return block
    return None
