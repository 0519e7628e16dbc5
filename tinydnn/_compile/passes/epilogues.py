"""Fusing a convolution or a matmul with the bias, batch norm, activation and add that follow it."""

from __future__ import annotations

from tinydnn import _core
from tinydnn._compile.graph import F32, Call, Graph, Ref, elementwise, from_attribute
from tinydnn._compile.passes.invariants import WEIGHT, is_steady
from tinydnn._core import dtype

_FUSED = {
    "convolution": "fused_convolution",
    "convolution_input_gradient": "fused_deconvolution",
    "matmul": "fused_matmul",
}
_ACTIVATIONS = {
    "relu", "hardtanh", "leaky_relu", "elu", "sigmoid", "tanh", "hardsigmoid", "hardswish",
    "softplus", "logsigmoid", "silu", "gelu", "gelu_tanh", "mish", "softplus_tanh",
}  # fmt: skip
_NO_ACTIVATION = (-1, 0, 0)
_NO_RESIDUAL, _BEFORE_ACTIVATION, _AFTER_ACTIVATION = range(3)
_PACK = 4  # the attribute that asks for packed weights
_GATED = {"softplus_tanh": "mish", "sigmoid": "silu", "hardsigmoid": "hardswish"}  # x * gate(x)


def name_activations(graph: Graph) -> None:
    """Turn an activation that is spelled out, such as ``x * tanh(softplus(x))``, into one op."""
    for call in graph:
        while (
            call.formula
            and call.attributes[1] == F32.value
            and (reader := graph.consumer(call.out))
        ):
            x, others = call.given[0], [ref for ref in reader.given if not ref.is_same(call.out)]
            beta, threshold = map(from_attribute, call.attributes[2:4])
            # From 10 on, tanh is 1 whether or not softplus has passed its threshold.
            if (
                (call.formula, reader.formula, others) == ("softplus", "tanh", [])
                and beta == 1
                and threshold >= 10
            ):
                name = "softplus_tanh"
            elif (
                call.formula in _GATED
                and reader.formula == "mul"
                and len(others) == 1
                and others[0].is_same(x)
            ):
                name = _GATED[call.formula]
            else:
                break
            if reader.out.shape != x.shape or not graph.unchanged([x], call, reader):
                break
            fused = elementwise(name, reader.out, x)
            fused.attributes = (*fused.attributes[:-1], reader.attributes[-1])
            call = graph.replace([call, reader], fused)


class _Layer:
    """A layer that takes in the calls after it, one at a time."""

    def __init__(self, graph: Graph, call: Call) -> None:
        self.graph, self.calls, self.out = graph, [call], call.out
        self.input, self.weight = call.given[:2]
        self.bias = call.inputs[2] if len(call.inputs) > 2 else None
        self.channels = call.out.shape[-1 if call.kernel == "matmul" else 1]
        self.activation: tuple[int, ...] = _NO_ACTIVATION
        self.residual: Ref | None = None
        self.order = _NO_RESIDUAL
        self.folding: list[Call] = []

    def take(self, call: Call) -> bool:
        graph, out = self.graph, call.out
        mine = [ref for ref in call.given if ref.block is self.out.block]
        others = [ref for ref in call.given if ref.block is not self.out.block]
        # Shapes may differ by a view, but each element must keep its place.
        if len(mine) != 1 or not (
            mine[0].is_whole() and out.lies_like(mine[0]) and out.dtype is self.out.dtype
        ):
            return False
        if graph.producer(out) is not call or not all(
            graph.unchanged(each.given, each, call) for each in self.calls
        ):
            return False
        untouched = self.activation == _NO_ACTIVATION and not self.residual
        if call.formula in _ACTIVATIONS and self.activation == _NO_ACTIVATION:
            self.activation = (call.attributes[0], *call.attributes[2:4])
        elif (
            call.formula == "add"
            and others[0].dtype is not out.dtype
            and self.calls[0].kernel == "matmul"
        ):
            return False
        elif (
            call.formula == "add"
            and untouched
            and not self.bias
            and (bias := self._per_channel(others[0], out))
        ):
            self.bias = bias
        elif (
            call.formula == "add"
            and not self.residual
            and others[0].lies_like(out)
            and others[0].dtype is out.dtype
        ):
            self.residual = self._laid_out(others[0])
            self.order = _BEFORE_ACTIVATION if untouched else _AFTER_ACTIVATION
        elif not (untouched and call.kernel == "batch_norm" and self._fold(call, mine[0])):
            return False
        self.calls.append(call)
        self.out = self._laid_out(out)
        return True

    def _laid_out(self, ref: Ref) -> Ref:
        return self.out._replace(block=ref.block, offset=ref.offset)

    def _per_channel(self, ref: Ref, like: Ref) -> Ref | None:
        axes = zip(like.shape, like.strides, ref.broadcast_to(like.shape).strides, strict=True)
        varying = [axis for axis in axes if axis[2]] or [(1, 1, 1)]
        if len(varying) > 1 or varying[0][:2] != (self.channels, 1):
            return None
        return ref._replace(shape=(self.channels,), strides=(varying[0][2],))

    def _fold(self, norm: Call, input: Ref) -> bool:
        """Scale the weights and the bias by a batch norm with given statistics."""
        _, gain, shift, mean, variance = norm.inputs
        layer = self.calls[0]
        axis = {"convolution": 0, "convolution_input_gradient": 1}.get(
            layer.kernel, len(self.weight.shape) - 1
        )
        if (
            not (mean and variance and input is norm.inputs[0])
            or self.weight.shape[axis] != self.channels
        ):
            return False
        if input.shape[1] != self.channels or (self.channels > 1 and input.strides[1] != 1):
            return False

        def op(formula: str, *inputs: Ref, like: Ref | None = None) -> Ref:
            out = Ref.new(like.shape, like.dtype) if like else Ref.new((self.channels,))
            self.folding.append(elementwise(formula, out, *inputs))
            return out

        scale = op("rsqrt", op("add", variance, Ref.number(from_attribute(norm.attributes[1]))))
        scale = op("mul", scale, gain) if gain else scale
        rank = len(self.weight.shape) - axis
        self.weight = op(
            "mul",
            self.weight,
            scale._replace(shape=(self.channels, *[1] * (rank - 1)), strides=(1,) * rank),
            like=self.weight,
        )
        centred = op("sub", self.bias or Ref.number(0), mean)
        self.bias = op("add_product", shift or Ref.number(0), centred, scale)
        return True

    def call(self) -> Call:
        first = self.calls[0]
        attributes = (*self.activation, self.order, False, *first.attributes)
        return Call(
            _FUSED[first.kernel],
            [self.out],
            [self.input, self.weight, self.bias, self.residual],
            attributes,
        )


def fuse_epilogues(graph: Graph) -> None:
    for call in graph:
        if call.kernel not in _FUSED or call.out.dtype not in (F32, dtype.bfloat16):
            continue
        layer = _Layer(graph, call)
        while (reader := graph.consumer(layer.out)) and layer.take(reader):
            pass
        # A gradient that is only added to another gains nothing as a transposed convolution.
        only_added = (
            call.kernel == "convolution_input_gradient" and len(layer.calls) == 2 and layer.residual
        )
        if len(layer.calls) > 1 and not only_added and (fused := layer.call()).plan():
            for number, each in enumerate(layer.folding, -len(layer.folding)):
                graph.add(each, layer.calls[-1].position + number / 64)
            graph.replace(layer.calls, fused)


def pack_weights(graph: Graph) -> None:
    """Let oneDNN lay out the steady weights of a matmul as it likes. Convolutions always do."""
    for call in graph:
        if call.kernel in ("matmul", "fused_matmul") and is_steady(graph, call.given[WEIGHT].block):
            if call.kernel == "matmul" and _core.onednn_enabled():
                call = graph.replace([call], _Layer(graph, call).call())
            if call.kernel == "fused_matmul":
                call.attributes = (*call.attributes[:_PACK], True, *call.attributes[_PACK + 1 :])
