"""Running consecutive convolutions as one kernel, which takes them band by band through the cache.

The stack also reads the pieces of a concatenation where they lie, and repeats upsampled pixels.
"""

from __future__ import annotations

from typing import Any

from tinydnn._compile.graph import F32, Call, Graph, Ref, copy
from tinydnn._compile.passes.concat import ANY_STRIDES
from tinydnn._compile.passes.invariants import is_steady

_DIRECT = ("convolution", "fused_convolution")
_TRANSPOSED = ("convolution_input_gradient", "fused_deconvolution")
_SETTINGS = ("stride", "dilation", "padding_before", "padding_after", "groups")
_MOST_PIECES = 32


def stack_convolutions(graph: Graph) -> None:
    for call in graph:
        if not _is_layer(graph, call):
            continue
        layers = [call]
        while following := _following(graph, layers[-1]):
            if not _Stack(graph, [*layers, following]).is_possible():
                break
            layers.append(following)
        # A stack that ends on a wide result leaves more in memory than it need.
        if following and len(layers) > 1:
            del layers[min(reversed(range(len(layers))), key=lambda i: layers[i].out.numel) + 1 :]
        stack = _Stack(graph, layers)
        if stack.is_possible():
            stack.take_partial_add()
            if stack.pays():
                stack.install()


def _optional(call: Call, name: str) -> Ref | None:
    return call.get(name) if any(slot.name == name for slot in call.declaration.inputs) else None


def _is_layer(graph: Graph, call: Call) -> bool:
    return (
        call.kernel in _DIRECT + _TRANSPOSED
        and graph.producer(call.out) is call
        and all(ref.dtype is F32 and ref.numel for ref in (call.out, *call.given))
        and all(
            is_steady(graph, ref.block) for ref in (call["weight"], _optional(call, "bias")) if ref
        )
    )


def _following(graph: Graph, call: Call) -> Call | None:
    """The layer that alone reads this one's result, and only as its input."""
    reader = graph.consumer(call.out)
    if not reader or _optional(call, "residual") or not _is_layer(graph, reader):
        return None
    uses = sum(ref.block is call.out.block for ref in reader.given)
    return reader if uses == 1 and reader["input"].is_same(call.out) else None


def _pieces(graph: Graph, image: Ref, user: Call, sources: list[Call]) -> list[Ref]:
    """The arrays that `image` was joined or upsampled from. Adds the calls that did so to
    `sources`."""
    call = graph.producer(image)
    if not (
        call
        and call.out.is_same(image)
        and all(ref.dtype is F32 for ref in call.given)
        and graph.unchanged(call.given, call, user)
    ):
        return [image]
    joins = call.kernel == "cat" and call.attributes["axis"] == 1
    repeats = (
        call.kernel == "resampling"
        and not call.attributes["linear"]
        and not any(image.shape[axis] % call["input"].shape[axis] for axis in (2, 3))
    )
    if not (joins or repeats):
        return [image]
    sources.append(call)
    return [each for ref in call.given if ref.numel for each in _pieces(graph, ref, user, sources)]


def _settings(call: Call) -> dict[str, Any]:
    return {name: call.attributes[name] for name in _SETTINGS} | {
        "size": call["weight"].shape[2:],
        "filters": call.out.shape[1],
        "transposed": call.kernel in _TRANSPOSED,
        "result": call.out.shape[2:],
        "activation": call.attributes.get("activation"),
        "parameters": call.attributes.get("parameters", (0.0, 0.0)),
    }


class _Stack:
    """Layers, each of which feeds the next. Together they run where the last one did."""

    def __init__(self, graph: Graph, layers: list[Call]) -> None:
        self.graph, self.layers, self.last = graph, layers, layers[-1]
        self.sources: list[Call] = []
        self.pieces = _pieces(graph, layers[0]["input"], self.last, self.sources)
        if len(self.pieces) > _MOST_PIECES:
            self.pieces, self.sources = [layers[0]["input"]], []
        self.residual, self.residual_start = _optional(self.last, "residual"), 0
        self.add: Call | None = None
        self.parameters = Ref.new(
            [sum(call["weight"].numel + call.out.shape[1] for call in layers)]
        )

    def call(self) -> Call:
        attributes = {
            "layers": list(map(_settings, self.layers)),
            "input": self.layers[0]["input"].shape[2:],
            "residual_start": self.residual_start,
            "residual_first": self.last.attributes.get("add_residual") == "before_activation",
        }
        inputs = [self.parameters, self.residual, *self.pieces]
        return Call("convolution_stack", [self.last.out], inputs, attributes)

    def is_possible(self) -> bool:
        first = self.layers[0]
        return self.graph.unchanged([first["input"]], first, self.last) and self.call().has_plan()

    def pays(self) -> bool:
        """A layer by itself gains only if its sums are so short that the stores take the time."""
        if len(self.layers) > 1 or self.sources or self.add:
            return True
        weight, filters = self.last["weight"], self.last.out.shape[1]
        return self.last.attributes["groups"] == 1 and filters >= max(16, weight.numel / 32)

    def take_partial_add(self) -> None:
        """Fuse an add that is the only reader of some of the result's channels."""
        graph, out = self.graph, self.last.out
        if self.residual or not (graph.is_private(out.block) and out.is_whole()):
            return
        uses = [
            (call, ref, _channels(ref, out))
            for call in graph.readers(out.block)
            for ref in call.given
            if ref.block is out.block
        ]
        for add, part, channels in uses:
            if add.formula != "add" or not channels:
                continue
            other = add.given[add.given[0] is part]
            overlapping = sum(not each or bool({*each} & {*channels}) for *_, each in uses)
            if (
                overlapping == 1
                and other.block is not out.block
                and (other.shape, other.dtype, other.strides[1:2]) == (part.shape, F32, (1,))
                and all(call.position < self.last.position for call in graph.writers(other.block))
                and self._can_lie_anywhere(add, part)
            ):
                self.add, self.residual, self.residual_start = add, other, channels.start
                return

    def _can_lie_anywhere(self, add: Call, part: Ref) -> bool:
        graph, total = self.graph, add.out
        return (
            (total.shape, total.dtype) == (part.shape, F32)
            and graph.is_private(total.block)
            and graph.producer(total) is add
            and all(
                call.kernel in ANY_STRIDES and ref.is_same(total)
                for call in graph.readers(total.block)
                for ref in call.given
                if ref.block is total.block
            )
        )

    def install(self) -> None:
        graph, offset = self.graph, 0
        for layer in self.layers:
            bias = _optional(layer, "bias") or Ref.number(0).broadcast_to(layer.out.shape[1:2])
            for source in layer["weight"], bias:
                place = Ref.new(source.shape)._replace(block=self.parameters.block, offset=offset)
                graph.add(copy(place, source), self.last.position - 2**-10).setup = True
                offset += source.numel
        call = graph.replace(self.layers, self.call())
        call.ops[:0] = dict.fromkeys(op for each in reversed(self.sources) for op in each.ops)
        if add := self.add:
            (part,) = (ref for ref in add.given if ref.block is call.out.block)
            graph.remove(add)
            call.ops += add.ops
            for reader in graph.readers(add.out.block):
                graph.rewire(reader, {r: part for r in reader.given if r.block is add.out.block})


def _channels(part: Ref, image: Ref) -> range:
    """Which of a channels-last image's channels `part` is. Empty if it is any other view."""
    if len(part.shape) != 4 or image.strides[1] != 1 or part.dtype is not image.dtype:
        return range(0)
    start, count = part.offset - image.offset, part.shape[1]
    sliced = image._replace(shape=(image.shape[0], count, *image.shape[2:]))
    fits = part.same_strides(sliced) and 0 <= start <= image.shape[1] - count
    return range(start, start + count * fits)
