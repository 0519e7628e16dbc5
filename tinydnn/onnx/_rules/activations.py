"""Activations, softmax and dropout."""

from __future__ import annotations

import math
from typing import Any

from tinydnn._ops import activation, dropout, gates
from tinydnn.onnx._building import axis_of, kind_of, reshape, where
from tinydnn.onnx._graph import BOOL, FLOAT32, Value, cast, each, graph, node
from tinydnn.onnx._rules.arithmetic import clamp, promoted
from tinydnn.onnx._rules.table import rule

promoted(activation.relu, lambda x: each("Relu", x) if x.kind.kind == "f" else each("Max", x, 0), 1)
promoted(activation.sigmoid, "Sigmoid", 1)
promoted(activation.tanh, "Tanh", 1)
promoted(activation.selu, "Selu", 1)
promoted(activation.hardswish, "HardSwish", 1)
promoted(activation.hardsigmoid, lambda x: each("HardSigmoid", x, alpha=1 / 6, beta=0.5), 1)
promoted(activation.silu, lambda x: x * each("Sigmoid", x), 1)
promoted(activation.logsigmoid, lambda x: -each("Softplus", -x), 1)
rule(activation.hardtanh)(clamp)
rule(activation.relu6)(lambda x, *, result: clamp(x, 0, 6, result=result))
rule(activation.leaky_relu)(lambda x, slope: each("LeakyRelu", x, alpha=float(slope)))
rule(activation.elu)(lambda x, alpha: each("Elu", x, alpha=float(alpha)))
rule(activation.celu)(lambda x, alpha: each("Celu", x, alpha=float(alpha)))
rule(activation.threshold)(lambda x, bound, value: where(x <= bound, value, x))
rule(activation.hardshrink)(lambda x, bound: where(each("Abs", x) <= bound, 0, x))
rule(activation.softshrink)(lambda x, by: each("Shrink", x, lambd=float(by), bias=float(by)))


@rule(activation.softplus)
def _softplus(x: Value, beta: float, threshold: float) -> Any:
    scaled = x if beta == 1 else x * beta
    curve = each("Softplus", scaled) if beta == 1 else each("Softplus", scaled) / beta
    # From 20 on, the curve rounds to x in float32.
    return curve if threshold >= 20 else where(scaled > threshold, x, curve)


@rule(activation.mish)
def _mish(x: Value) -> Any:
    return each("Mish", x) if graph().opset >= 18 else x * each("Tanh", each("Softplus", x))


@rule(activation.gelu)
def _gelu(x: Value, approximate: str) -> Any:
    if graph().opset >= 20:
        return each("Gelu", x, approximate=approximate)
    if approximate == "none":
        return x * (each("Erf", x / math.sqrt(2)) + 1) * 0.5
    return x * (each("Tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5


@rule(gates.prelu)
def _prelu(x: Value, weight: Value) -> Value:
    is_shared = math.prod(weight.shape) == 1
    slope = reshape(weight, () if is_shared else (*weight.shape, *[1] * (x.rank - 2)))
    return node("PRelu", x, slope)


def _along(op: str) -> Any:
    def emit(input: Value, dim: int | None, *, result: Any) -> Value:
        x = reshape(cast(input, kind_of(result.dtype)), input.shape or (1,))
        axis = axis_of(x, int(x.rank not in (1, 3)) if dim is None else dim)
        return reshape(node(op, x, axis=axis), input.shape)

    return emit


rule(activation.softmax)(_along("Softmax"))
rule(activation.log_softmax)(_along("LogSoftmax"))


@rule(dropout.dropout)
def _dropout(x: Value, p: float, training: bool) -> Value:
    if not training or not p or p == 1:
        return each("Mul", x, 0) if training and p else x
    return node("Dropout", x, cast(p, FLOAT32), cast(True, BOOL))
