"""Rewrites of a graph that keep its results. Each pass changes the graph in place."""

from __future__ import annotations

from tinydnn._compile.graph import Graph
from tinydnn._compile.passes import (
    chains,
    concat,
    copies,
    epilogues,
    invariants,
    norm_pool,
    rows,
    simplify,
    stacks,
)

PASSES = (
    simplify.rename_overwritten,
    simplify.eliminate_copies,
    simplify.eliminate_common_subexpressions,
    simplify.eliminate_dead_code,
    rows.fuse_row_products,
    simplify.fold_broadcasts,
    epilogues.recognize_activations,
    norm_pool.fuse_norm_pool,
    epilogues.fuse_epilogues,
    invariants.hoist,
    stacks.stack_convolutions,
    simplify.eliminate_dead_code,
    concat.write_in_place,
    epilogues.pack_weights,
    chains.fuse_chains,
    simplify.eliminate_dead_code,
    copies.copy_by_rows,
)


def optimize(graph: Graph) -> None:
    for rewrite in PASSES:
        rewrite(graph)
        graph.renumber()
