"""Fusing batch norm, an activation and max pooling, or two of them, and their gradients too.

What lies between them is then never stored: backward computes it again from the first one's input.
"""

from __future__ import annotations

import itertools

from tinydnn._compile.graph import F32, Call, Graph, Ref, from_attribute
from tinydnn._compile.passes.invariants import LAYERS

_FEWEST_CHANNELS = 4  # as in csrc/loops/lanes.h
_STAGES = ("batch_norm", "elementwise", "pooling")

Stages = dict[str, Call]  # by the forward's kernel, in the order in which they run


def fuse_norm_pool(graph: Graph) -> None:
    for call in graph:
        calls = _following(graph, call) if _is_stage(call) else []
        while len(calls) > 1 and not _fuse(graph, {each.kernel: each for each in calls}):
            calls.pop()


def _window(pool: Call) -> tuple[int, ...] | None:
    """The size of a max pooling's windows, if they lie side by side without padding."""
    settings = [int(from_attribute(bits)) for bits in pool.attributes[1:12]]
    size = settings[8:10]
    return tuple(size) if settings == [*size, 1, 1, 0, 0, 0, 0, *size, 0] else None


def _is_stage(call: Call) -> bool:
    if call.kernel == "elementwise":
        return len(call.inputs) == 1 and call.attributes[1] == F32.value
    return (
        _window(call) not in (None, (1, 1)) if call.kernel == "pooling" else call.kernel in _STAGES
    )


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


def _statistics(norm: Call) -> list[Ref | None]:
    return norm.outputs[1:] if norm.outputs[1] else norm.inputs[3:]


def _gradients(graph: Graph, stage: Call) -> list[Call]:
    """The calls that carry a gradient back through a stage."""
    x = stage.given[0]
    if stage.kernel == "pooling":
        return graph.readers(workspace.block) if (workspace := stage.outputs[1]) else []
    if stage.kernel == "batch_norm":
        saved = [x, *_statistics(stage), stage.inputs[1]]
        return [
            call
            for call in graph.readers(x.block)
            if call.kernel == "batch_norm_gradient"
            and call.attributes[1] == stage.attributes[1]
            and all(map(_same, call.inputs[1:], saved))
        ]
    return [
        call
        for saved in (x, stage.out)
        for call in graph.readers(saved.block)
        if call.formula == f"{stage.formula}_backward"
        and call.attributes[1:4] == stage.attributes[1:4]
        and call.given[0].shape == call.given[1].shape
        and _same(call.given[1], saved)
    ]


def _is_chain(graph: Graph, calls: list[Call], members: list[Call]) -> bool:
    """Whether each call feeds the next, none but `members` looks on, and the first can wait."""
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
        and graph.unchanged(first.given, first, last)
        and last.out.block not in (ref.block for call in calls for ref in call.given)
    )


def _fuse(graph: Graph, stages: Stages) -> bool:
    norm, activation, pool = map(stages.get, _STAGES)
    forward, outer = list(stages.values()), pool or norm
    assert outer
    shape, first = outer.given[0].shape, forward[0]
    x, y = _shaped(first.given[0], shape), _shaped(forward[-1].out, outer.out.shape)
    if not (x and y and x.strides[1] == 1 and x.is_dense() and shape[1] >= _FEWEST_CHANNELS):
        return False
    if norm and norm.out.shape[:2] != shape[:2]:
        return False

    found = [_gradients(graph, call) for call in reversed(forward)]
    backward = [call for calls in found for call in calls]
    if not _is_chain(graph, forward, forward + backward):
        return False
    measures = bool(norm and norm.outputs[1])
    if not (backward or measures):
        layer = graph.producer(x)
        if layer and layer.kernel == "batch_norm":
            layer = graph.producer(layer.given[0])
        if layer and layer.formula == "add" and layer.given[1].numel == shape[1]:  # a bias
            layer = graph.producer(layer.given[0])
        if layer and layer.kernel in LAYERS:  # it can take these in itself, for nothing
            return False

    given = [x, *_statistics(norm), *norm.inputs[1:3]] if norm else [x, None, None, None, None]
    grad = dx = slope = None
    if backward:
        grad, dx = _shaped(backward[0].given[0], y.shape), _shaped(backward[-1].out, shape)
        if not (
            grad
            and dx
            and all(len(calls) == 1 for calls in found)
            and _is_chain(graph, backward, backward)
            and graph.unchanged(filter(None, given), first, backward[-1])
        ):
            return False
        slope = next((call for call in backward if call.formula), None)

    reads_result = bool(activation and slope and slope.given[1].block is activation.out.block)
    reads_result &= not (activation and activation.formula == "relu")  # its input has the same sign
    attributes = (
        norm.attributes[1] if norm else 0,
        measures,
        activation.attributes[0] if activation else -1,
        slope.attributes[0] if slope else -1,
        *(activation.attributes[2:4] if activation else (0, 0)),
        reads_result,
        *((pool and _window(pool)) or (1, 1)),
    )
    chosen = y._replace(block=Ref.new(y.shape, y.dtype).block, offset=0) if pool and grad else None
    graph.replace(forward, Call("norm_pool", [y, chosen], given, attributes))
    if norm and measures:
        moments = Call("channel_moments", norm.outputs[1:], [x], (), ["batch_norm"])
        graph.add(moments, norm.position - 2**-10)
    if backward:
        outputs = [dx, *(backward[-1].outputs[1:] if norm else (None, None))]
        inputs = [grad, chosen, *given]
        graph.replace(backward, Call("norm_pool_gradient", outputs, inputs, attributes))
    return True
