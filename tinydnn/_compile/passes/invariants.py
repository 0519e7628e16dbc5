"""Work that need not be repeated: on constants, and on weights that the step does not write."""

from __future__ import annotations

from tinydnn._compile.graph import Block, Graph

LAYERS = frozenset(
    (
        "convolution",
        "convolution_input_gradient",
        "matmul",
        "fused_convolution",
        "fused_deconvolution",
        "fused_matmul",
    )
)
WEIGHT, BIAS = 1, 2  # among a layer's inputs
_CHEAP = frozenset(("elementwise", "copy", "cat", "reduce", "arange", "spread"))


def is_steady(graph: Graph, block: Block) -> bool:
    """Whether it keeps its values from run to run, until something outside the step writes."""
    writers = graph.writers(block)
    if block.kind == "temporary":
        return bool(writers) and all(call.setup for call in writers)
    return block.kind != "input" and not writers


def hoist(graph: Graph) -> None:
    """Move into the setup what only constants decide, and what turns weights into other weights."""
    candidates, constant = set(), set()
    for call in graph:
        out = call.out
        if (
            call.kernel not in _CHEAP
            or call.settings
            or graph.producer(out) is not call
            or not graph.is_private(out.block)
        ):
            continue
        blocks = [ref.block for ref in call.given]
        if all(block in candidates or is_steady(graph, block) for block in blocks):
            candidates.add(out.block)
        if all(block in constant or block.kind == "constant" for block in blocks):
            constant.add(out.block)
    weights = [
        ref.block
        for call in graph
        if call.kernel in LAYERS
        for ref in call.inputs[WEIGHT : BIAS + 1]
        if ref
    ]
    wanted = [*constant, *weights]
    while wanted:
        if (block := wanted.pop()) in candidates:
            candidates.remove(block)
            (call,) = graph.writers(block)
            call.setup = True
            wanted += [ref.block for ref in call.given]
