"""Fusing batch norm, an activation and max pooling, or two of them, and their gradients too.

What lies between them is then never stored: backward computes it again from the first one's input.
"""

from __future__ import annotations

import itertools

from tinydnn._compile.graph import F32, Call, Graph, Ref
from tinydnn._core import dtype

_FEWEST_CHANNELS = 4  # as in csrc/loops/lanes.h
_LARGEST_WINDOW = 256  # as in csrc/loops/norm_pool.h
_STAGES = ("batch_norm", "elementwise", "pooling")

Stages = dict[str, Call]  # by the forward's kernel, in the order in which they run


def fuse_norm_pool(graph: Graph) -> None:
    for call in graph:
        calls = _following(graph, call) if _is_stage(call) else []
        while len(calls) > 1 and not _fuse(graph, {each.kernel: each for each in calls}):
            calls.pop()


def _is_stage(call: Call) -> bool:
    if call.kernel == "elementwise":
        return len(call.inputs) == 1 and call.attributes["compute"] is F32
    if call.kernel != "pooling":
        return call.kernel in _STAGES
    kind, size, dilation = (call.attributes[name] for name in ("kind", "size", "dilation"))
    return bool(kind == "max" and dilation == (1, 1) and 1 < size[0] * size[1] <= _LARGEST_WINDOW)


def _following(graph: Graph, first: Call) -> list[Call]:
    calls = [first]
    for kernel in _STAGES[_STAGES.index(first.kernel) + 1 :]:
        readers = graph.readers(calls[-1].out.block)
        calls += [call for call in readers if call.kernel == kernel and _is_stage(call)][:1]
    return calls


def _shaped(ref: Ref, shape: tuple[int, ...]) -> Ref | None:
    """The view of that shape, if it differs only by axes of one element, as a 1-D layer's does."""
    axes = [axis for axis in zip(ref.shape, ref.strides, strict=True) if axis[0] != 1]
    if [size for size, _ in axes] != [size for size in shape if size != 1]:
        return None
    strides = tuple(axes.pop(0)[1] if size != 1 else 0 for size in shape)
    return ref._replace(shape=shape, strides=strides)


def _same(a: Ref | None, b: Ref | None) -> bool:
    return _shaped(a, b.shape) == _shaped(b, b.shape) if a and b else a is b


def _statistics(norm: Call) -> dict[str, Ref | None]:
    """The mean and variance that a batch norm uses, whether it measures them or is given them."""
    prefix = "batch_" if norm.get("batch_mean") else ""
    return {name: norm.get(prefix + name) for name in ("mean", "variance")}


def _gradients(graph: Graph, stage: Call) -> list[Call]:
    """The calls that carry a gradient back through a stage."""
    if stage.kernel == "pooling":
        return graph.readers(workspace.block) if (workspace := stage.get("workspace")) else []
    if stage.kernel == "batch_norm":
        shared = {"input": stage["input"], "scale": stage.get("scale"), **_statistics(stage)}
        return [
            call
            for call in graph.readers(stage["input"].block)
            if call.kernel == "batch_norm_gradient"
            and call.attributes["eps"] == stage.attributes["eps"]
            and all(_same(call.get(name), ref) for name, ref in shared.items())
        ]
    formula = stage.attributes["formula"]
    candidates = stage.given * formula.gradient_takes_input
    candidates += [stage.out] * formula.gradient_takes_result
    return [
        call
        for saved in candidates
        for call in graph.readers(saved.block)
        if call.formula == formula.gradient.name
        and all(call.attributes[key] == stage.attributes[key] for key in ("compute", "parameters"))
        and call.given[0].shape == call.given[1].shape
        and _same(call.given[1], saved)
    ]


def _is_chain(graph: Graph, calls: list[Call], members: list[Call]) -> bool:
    """Whether `calls` can become one call in the place of the last.

    Each must feed the next, and only `members` may read the values in between, which will not be
    stored. The first call's inputs must keep their values until the last call's position.
    """
    first, last = calls[0], calls[-1]
    return (
        all(
            _same(call.out, reader.given[0])
            and graph.producer(call.out) is call
            and graph.is_private(call.out.block)
            and all(each in members for each in graph.readers(call.out.block))
            for call, reader in itertools.pairwise(calls)
        )
        and all(call.out.dtype is call.given[0].dtype is first.out.dtype for call in calls)
        and first.out.dtype in (F32, dtype.bfloat16)
        and graph.unchanged(first.given, first, last)
        and last.out.block not in (ref.block for call in calls for ref in call.given)
    )


def _fuse(graph: Graph, stages: Stages) -> bool:
    norm, activation, pool = map(stages.get, _STAGES)
    forward, outer = list(stages.values()), pool or norm
    assert outer
    shape, first = outer["input"].shape, forward[0]
    x, y = _shaped(first.given[0], shape), _shaped(forward[-1].out, outer.out.shape)
    if not (x and y and x.strides[1] == 1 and x.is_dense() and shape[1] >= _FEWEST_CHANNELS):
        return False
    if norm and norm.out.shape[:2] != shape[:2]:
        return False

    found = [_gradients(graph, call) for call in reversed(forward)]
    backward = [call for calls in found for call in calls]
    if not _is_chain(graph, forward, forward + backward):
        return False
    measures = bool(norm and norm.get("batch_mean"))
    if not (backward or measures):
        layer = graph.producer(x)
        if layer and layer.kernel == "batch_norm":
            layer = graph.producer(layer.given[0])
        if layer and layer.formula == "add" and layer.given[1].numel == shape[1]:  # a bias
            layer = graph.producer(layer.given[0])
        if layer and layer.declaration.keeps:  # fusing them into that layer costs less
            return False

    given: dict[str, Ref | None] = {"input": x}
    if norm:
        given.update(_statistics(norm), scale=norm.get("scale"), shift=norm.get("shift"))
    grad = dx = None
    if backward:
        grad, dx = _shaped(backward[0].given[0], y.shape), _shaped(backward[-1].out, shape)
        if not (
            grad
            and dx
            and all(len(calls) == 1 for calls in found)
            and _is_chain(graph, backward, backward)
            and graph.unchanged(filter(None, given.values()), first, backward[-1])
        ):
            return False

    attributes = {
        "eps": norm.attributes["eps"] if norm else 0,
        "batch_statistics": measures,
        "activation": activation and activation.attributes["formula"],
        "parameters": activation.attributes["parameters"] if activation else (0, 0),
        "window": pool.attributes["size"] if pool else (1, 1),
        "stride": pool.attributes["stride"] if pool else (1, 1),
        "padding": pool.attributes["padding_before"] if pool else (0, 0),
    }
    chosen = y._replace(block=Ref.new(y.shape, y.dtype).block, offset=0) if pool and grad else None
    graph.replace(forward, Call.of("norm_pool", attributes, result=y, chosen=chosen, **given))
    if norm and measures:
        moments = Call.of("channel_moments", {}, input=x, **_statistics(norm))
        moments.ops = ["batch_norm"]
        graph.add(moments, norm.position - 2**-10)
    if backward:
        given.update(input_grad=dx, grad=grad, chosen=chosen)
        if norm:
            given.update({name: backward[-1].get(name) for name in ("scale_grad", "shift_grad")})
        graph.replace(backward, Call.of("norm_pool_gradient", attributes, **given))
    return True
