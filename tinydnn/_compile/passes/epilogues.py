"""Fusing a convolution or a matmul with the bias, batch norm, activation and add that follow it."""

from __future__ import annotations

from typing import Any

from tinydnn import _core
from tinydnn._compile.graph import F32, Call, Graph, Ref, elementwise
from tinydnn._compile.passes.invariants import is_steady
from tinydnn._core import dtype

_FUSED = {
    "convolution": "fused_convolution",
    "convolution_input_gradient": "fused_deconvolution",
    "matmul": "fused_matmul",
}


def recognize_activations(graph: Graph) -> None:
    """Turn an activation that is spelled out, such as ``x * tanh(softplus(x))``, into one op."""
    for call in graph:
        while (
            call.formula
            and call.attributes["compute"] is F32
            and (reader := graph.consumer(call.out))
        ):
            x, others = call.given[0], [ref for ref in reader.given if not ref.is_same(call.out)]
            beta, threshold = call.attributes["parameters"]
            # From 10 on, tanh is 1 whether or not softplus has passed its threshold.
            if (
                (call.formula, reader.formula, others) == ("softplus", "tanh", [])
                and beta == 1
                and threshold >= 10
            ):
                name = "softplus_tanh"
            elif (
                (gated := call.attributes["formula"].gated)
                and reader.formula == "mul"
                and len(others) == 1
                and others[0].is_same(x)
            ):
                name = gated
            else:
                break
            if reader.out.shape != x.shape or not graph.unchanged([x], call, reader):
                break
            fused = elementwise(name, reader.out, x)
            fused.attributes["in_place"] = reader.attributes["in_place"]
            call = graph.replace([call, reader], fused)


class _Layer:
    """A layer, with the calls after it that have been fused into it so far."""

    def __init__(self, graph: Graph, call: Call) -> None:
        self.graph, self.calls, self.out = graph, [call], call.out
        self.input, self.weight = call["input"], call["weight"]
        self.bias = None if call.kernel == "convolution_input_gradient" else call.get("bias")
        self.channels = call.out.shape[-1 if call.kernel == "matmul" else 1]
        self.activation: _core.Formula | None = None
        self.parameters = (0.0, 0.0)
        self.residual: Ref | None = None
        self.add_residual = "none"
        self.folding: list[Call] = []

    def take(self, call: Call) -> bool:
        """Fuse the only reader of the result too, if that is possible."""
        graph, out = self.graph, call.out
        mine = [ref for ref in call.given if ref.block is self.out.block]
        others = [ref for ref in call.given if ref.block is not self.out.block]
        # Shapes may differ by a view, but each element must keep its place.
        if len(mine) != 1 or not (
            mine[0].is_whole() and out.same_strides(mine[0]) and out.dtype is self.out.dtype
        ):
            return False
        if graph.producer(out) is not call or not all(
            graph.unchanged(each.given, each, call) for each in self.calls
        ):
            return False
        untouched = not self.activation and not self.residual
        if call.formula and call.attributes["formula"].is_activation and not self.activation:
            self.activation = call.attributes["formula"]
            self.parameters = call.attributes["parameters"]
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
            and others[0].same_strides(out)
            and others[0].dtype is out.dtype
        ):
            self.residual = self._laid_out(others[0])
            self.add_residual = "before_activation" if untouched else "after_activation"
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
        gain, shift, mean, variance = map(norm.get, ("scale", "shift", "mean", "variance"))
        layer = self.calls[0]
        axis = {"convolution": 0, "convolution_input_gradient": 1}.get(
            layer.kernel, len(self.weight.shape) - 1
        )
        if (
            not (mean and variance and input is norm["input"])
            or self.weight.shape[axis] != self.channels
        ):
            return False
        if input.shape[1] != self.channels or (self.channels > 1 and input.strides[1] != 1):
            return False

        def op(formula: str, *inputs: Ref, like: Ref | None = None) -> Ref:
            out = Ref.new(like.shape, like.dtype) if like else Ref.new((self.channels,))
            self.folding.append(elementwise(formula, out, *inputs))
            return out

        scale = op("rsqrt", op("add", variance, Ref.number(norm.attributes["eps"])))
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
        attributes: dict[str, Any] = {
            **first.attributes,
            "activation": self.activation,
            "parameters": self.parameters,
            "add_residual": self.add_residual,
        }
        if first.kernel == "matmul":
            attributes["pack"] = False
        return Call.of(
            _FUSED[first.kernel],
            attributes,
            result=self.out,
            input=self.input,
            weight=self.weight,
            bias=self.bias,
            residual=self.residual,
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
        if len(layer.calls) > 1 and not only_added and (fused := layer.call()).has_plan():
            for number, each in enumerate(layer.folding, -len(layer.folding)):
                graph.add(each, layer.calls[-1].position + number / 64)
            graph.replace(layer.calls, fused)


def pack_weights(graph: Graph) -> None:
    """Let oneDNN lay out the steady weights of a matmul as it likes. Convolutions always do."""
    for call in graph:
        if call.kernel in ("matmul", "fused_matmul") and is_steady(graph, call["weight"].block):
            if call.kernel == "matmul" and _core.onednn_enabled():
                call = graph.replace([call], _Layer(graph, call).call())
            if call.kernel == "fused_matmul":
                call.attributes["pack"] = True
