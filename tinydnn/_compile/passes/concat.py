"""Concatenation without copies: each piece is computed straight into its place."""

from __future__ import annotations

from tinydnn._compile.graph import Call, Graph, Ref, copy

# Kernels that are as fast on operands with gaps.
ANY_STRIDES = frozenset(
    ("elementwise", "copy", "cat", "attention", "attention_backward", "convolution_stack")
)


def write_in_place(graph: Graph) -> None:
    # From the end, so that a concatenation that is itself a piece has already moved.
    for call in reversed(graph.ordered()):
        if call.kernel != "cat" or call.setup:
            continue
        out = call.out
        writers = graph.writers(out.block)
        # Each place must be written only once. An assembled block has other writers, but they fill
        # other parts of it.
        movable = out.block.kind == "temporary" and (
            len(writers) == 1 or out.block in graph.assembled
        )
        copies = []
        for piece, place in zip(
            call.given, out.pieces(call.given, call.attributes["axis"]), strict=True
        ):
            once = sum(ref.block is piece.block for ref in call.given) == 1
            if piece.numel and not (movable and once and _move(graph, call, piece, place)):
                copies.append(copy(place, piece, "cat"))
        if len(copies) < len(call.given) or not out.is_dense():
            graph.remove(call)
            for each in copies:
                graph.add(each, call.position)


def _move(graph: Graph, cat: Call, piece: Ref, place: Ref) -> bool:
    """Make `place` the memory of `piece`, if every call that uses it can follow."""
    block = piece.block
    if not (
        graph.is_private(block)
        and (producer := graph.producer(piece))
        and not producer.setup
        and piece.is_whole()
        and piece.dtype is place.dtype
    ):
        return False
    changes: dict[Call, dict[Ref, Ref]] = {}
    for call in {*graph.readers(block), *graph.writers(block)} - {cat}:
        changes[call] = {}
        for ref in (ref for ref in call.given + call.writes() if ref.block is block):
            moved: Ref | None = ref._replace(block=place.block, offset=place.offset + ref.offset)
            if not place.same_strides(piece):
                moved = _restrided(ref, piece, place) if call.kernel in ANY_STRIDES else None
            if not moved:
                return False
            changes[call][ref] = moved
    for call, refs in changes.items():
        graph.rewire(call, refs)
    graph.assembled.add(place.block)
    return True


def _restrided(ref: Ref, piece: Ref, place: Ref) -> Ref | None:
    """Where a view of all of `piece` lies once `piece` is at `place`."""
    if not ref.is_whole():
        return None
    axes = [
        axis for axis in zip(piece.shape, piece.strides, place.strides, strict=True) if axis[0] > 1
    ]
    strides = []
    for size, stride in zip(ref.shape, ref.strides, strict=True):
        within = (
            [
                stride // old * new
                for length, old, new in axes
                if stride % old == 0 and old * length % (stride * size) == 0
            ]
            if size > 1
            else [1]
        )
        if not within:
            return None
        strides.append(within[0])
    return place._replace(shape=ref.shape, strides=tuple(strides))
