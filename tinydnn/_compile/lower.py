"""From a graph to a native program, with its temporaries packed into one arena."""

from __future__ import annotations

import itertools
from collections import defaultdict

from tinydnn import _core
from tinydnn._autograd.recording import Settings
from tinydnn._compile.graph import Block, Call, Graph, Ref
from tinydnn._compile.passes.invariants import is_steady
from tinydnn._core import Place, Program, Use, dtype

_ALIGNMENT = 64


def lower(graph: Graph) -> tuple[Program, list[float], list[Settings]]:
    """The program, its fixed scalars, and the settings whose scalars follow them on each run."""
    calls, program = graph.ordered(), Program()
    offsets, arena_bytes = _arena(graph, calls)
    kept = {call: weight for call in calls if (weight := _steady_weight(graph, call))}
    watched = {ref.block for call in calls if call.setup for ref in call.given}
    watched.update(weight.block for weight in kept.values())

    def use(block: Block) -> Use:
        written = block.kind in ("input", "held") and bool(graph.writers(block))
        return Use(written, block.versioned, block.kind == "held" and block in watched)

    numbered = {block: program.add_input(use(block)) for block in graph.inputs}
    arena = program.add_fresh(arena_bytes, None)

    def place(ref: Ref) -> Place:
        block = ref.block
        if block in offsets:
            return Place(arena, offsets[block] // ref.dtype.itemsize + ref.offset, ref.layout())
        if block not in numbered and block.kind == "temporary" and block in graph.returned:
            numbered[block] = program.add_fresh(block.bytes, block.reordering)
        elif block not in numbered:  # a temporary here is one that the setup fills
            array = block.array or _core.empty((block.bytes,), dtype.uint8)
            numbered[block] = program.add_held(array, use(block))
        return Place(numbered[block], ref.offset, ref.layout())

    numbers = [value for call in calls if not call.settings for value in call.scalars]
    live: list[Settings] = []
    starts: dict[tuple[int, object], int] = {}
    fixed, end = 0, len(numbers)
    for call in calls:
        if call.settings:
            key = id(call.settings.group), call.settings.read
            if key not in starts:
                live.append(call.settings)
                starts[key], end = end, end + len(call.scalars)
            first = starts[key]
        else:
            first, fixed = fixed, fixed + len(call.scalars)
        operands = [ref and place(ref) for ref in call.outputs + call.inputs]
        fused = " + ".join(call.ops) if len(call.ops) > 1 else ""
        name = call.kernel if fused else call.ops[0]
        program.add_step(
            call.declaration,
            operands,
            call.attributes,
            first,
            name,
            fused,
            call.setup,
            call in kept,
        )
    for ref in graph.results:
        program.add_result(place(ref))
    return program, numbers, live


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
