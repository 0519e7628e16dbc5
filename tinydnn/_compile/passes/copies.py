"""Running the copies that remain on loops, where oneDNN would move rows between cores."""

from __future__ import annotations

from tinydnn._compile.graph import Call, Graph, Ref


def copy_by_rows(graph: Graph) -> None:
    for call in graph:
        if call.kernel not in ("copy", "cat"):
            continue
        is_cat = call.kernel == "cat"
        places = call.out.pieces(call.given, call.attributes["axis"]) if is_cat else [call.out]
        pairs = [pair for pair in zip(places, call.given, strict=True) if pair[1].numel]
        if all(_shares_rows(*pair) for pair in pairs):
            graph.remove(call)
            for to, source in pairs:
                graph.add(
                    Call("copy_rows", [to], [source], ops=call.ops, setup=call.setup), call.position
                )


def _shares_rows(to: Ref, source: Ref) -> bool:
    return to.shape == source.shape and (1, 1) in zip(to.strides, source.strides, strict=True)
