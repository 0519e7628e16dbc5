"""Work that need not be repeated: on constants, and on weights that the step does not write."""

from __future__ import annotations

from tinydnn._compile.graph import Block, Call, Graph

_CHEAP = frozenset(("elementwise", "copy", "cat", "reduce", "arange", "broadcast_to"))


def is_steady(graph: Graph, block: Block) -> bool:
    """Whether it keeps its values from run to run, until something outside the step writes."""
    writers = graph.writers(block)
    if block.kind == "temporary":
        return bool(writers) and all(call.setup for call in writers)
    return block.kind != "input" and not writers


def _parameters(call: Call) -> list[Block]:
    """The blocks of a layer's weight and bias. Other calls have none."""
    declared = call.declaration
    if not declared.keeps:
        return []
    names = (slot.name for slot in declared.inputs if slot.name in (declared.keeps, "bias"))
    return [ref.block for ref in map(call.get, names) if ref]


def hoist(graph: Graph) -> None:
    """Move loop-invariant calls into the setup, which runs only after the weights have changed.

    These are the calls on constants, and those that compute a layer's parameters from others.
    """
    candidates, constant = set(), set()
    for call in graph:
        out = call.out
        if (
            call.kernel not in _CHEAP
            or call.scalars
            or graph.producer(out) is not call
            or not graph.is_private(out.block)
        ):
            continue
        blocks = [ref.block for ref in call.given]
        if all(block in candidates or is_steady(graph, block) for block in blocks):
            candidates.add(out.block)
        if all(block in constant or block.kind == "constant" for block in blocks):
            constant.add(out.block)
    weights = [block for call in graph for block in _parameters(call)]
    wanted = [*constant, *weights]
    while wanted:
        if (block := wanted.pop()) in candidates:
            candidates.remove(block)
            (call,) = graph.writers(block)
            call.setup = True
            wanted += [ref.block for ref in call.given]
