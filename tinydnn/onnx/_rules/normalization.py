"""Normalization."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinydnn._ops import normalization
from tinydnn.onnx._building import full, reduce, reshape, sizes_of
from tinydnn.onnx._graph import FLOAT32, Value, cast, each, node
from tinydnn.onnx._rules.table import rule


def _affine(x: Value, weight: Value | None, bias: Value | None, shape: Any) -> list[Value]:
    return [
        cast(weight or full(shape, 1, x.kind), x.kind),
        cast(bias or full(shape, 0, x.kind), x.kind),
    ]


def _by_channel(x: Value, weight: Value | None, bias: Value | None) -> Value:
    shape = (x.shape[1], *[1] * (x.rank - 2))
    x = x * reshape(weight, shape) if weight else x
    return x + reshape(bias, shape) if bias else x


@rule(normalization.batch_norm)
def _batch_norm(x: Value, mean: Any, variance: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    training, _, eps = settings
    if not training:
        statistics = cast(mean, x.kind), cast(variance, x.kind)
        affine = _affine(x, weight, bias, x.shape[1:2])
        return node("BatchNormalization", x, *affine, *statistics, epsilon=float(eps))
    axes = [0, *range(2, x.rank)]
    deviations = x - reduce("Mean", x, axes, True)
    spread = each("Sqrt", reduce("Mean", deviations * deviations, axes, True) + eps)
    return _by_channel(deviations / spread, weight, bias)


@rule(normalization.instance_norm)
def _instance_norm(x: Value, mean: Any, variance: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    if not rest[0]:
        return _batch_norm(x, mean, variance, weight, bias, *rest)
    affine = _affine(x, weight, bias, x.shape[1:2])
    return node("InstanceNormalization", x, *affine, epsilon=float(rest[-1]))


@rule(normalization.group_norm)
def _group_norm(x: Value, groups: int, weight: Any, bias: Any, eps: float) -> Value:
    """As instance norm over the groups, a pattern that engines know at every opset."""
    grouped = reshape(x, (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    y = _instance_norm(grouped, None, None, None, None, True, None, eps)
    return _by_channel(reshape(y, x.shape), weight, bias)


@rule(normalization.layer_norm)
def _layer_norm(x: Value, shape: Any, weight: Any, bias: Any, eps: float) -> Value:
    dims = len(sizes_of((shape,)))
    affine = _affine(x, weight, bias, x.shape[-dims:])
    return node("LayerNormalization", x, *affine, axis=-dims, epsilon=float(eps))


@rule(normalization.rms_norm)
def _rms_norm(input: Value, shape: Any, weight: Any, eps: float | None) -> Any:
    x = cast(input, np.promote_types(input.kind, FLOAT32))
    means = reduce("Mean", each("Pow", x, 2), range(-len(sizes_of((shape,))), 0), True)
    y = x / each("Sqrt", means + (np.finfo(x.kind).eps if eps is None else eps))
    return y * weight if weight else y
