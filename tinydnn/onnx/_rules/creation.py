"""New tensors whose sizes or values are dynamic, random ones, and copies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinydnn._ops import convert, creation, from_data, random
from tinydnn.onnx._building import (
    arange,
    concat,
    full,
    kind_of,
    reshape,
    size_of,
    sizes_of,
    unsqueeze,
)
from tinydnn.onnx._graph import FLOAT32, FLOAT64, Value, broadcast, cast, each, node
from tinydnn.onnx._refusal import refuse_op
from tinydnn.onnx._rules.table import rule
from tinydnn.onnx._sizes import larger

# Each result is cast to the dtype that the op gave.
rule(convert.cast, convert.to, convert.clone)(lambda x: x)
rule(convert.contiguous, role="view or copy")(lambda x: x)
rule(creation.empty_like)(lambda x, *, result: full(x.shape, 0, kind_of(result.dtype)))
rule(creation.full_like)(lambda x, value, *, result: full(x.shape, value, kind_of(result.dtype)))


@rule(creation.full)
def _full(size: Any, value: Any, *, result: Any) -> Value:
    return full(sizes_of((size,)), value, kind_of(result.dtype))


@rule(creation.empty)
def _empty(*shape: Any, size: Any, result: Any) -> Value:
    return full(sizes_of(shape, size), 0, kind_of(result.dtype))


@rule(from_data.tensor)
def _tensor(data: Any, *, result: Any) -> Value:
    if not isinstance(data, (tuple, list)):
        return cast(data, kind_of(result.dtype))
    parts = [_tensor(item, result=result) for item in data]
    is_numbers = all(math.prod(part.shape) == 1 for part in parts)
    if is_numbers and result.ndim == 1:  # tensors of one element count as numbers
        parts = [reshape(part, ()) for part in parts]
    return concat([unsqueeze(part, 0) for part in parts], 0)


@rule(creation.arange)
def _arange(start: Any, end: Any, step: Any, *, result: Any) -> Any:
    if end is None:
        start, end = 0, start
    start, end, step = (_number(x) for x in (start, end, step))
    if all(isinstance(x, int) for x in (start, end, step)):
        steps = arange(larger(-((start - end) // step), 0))
    elif result.is_floating_point():
        steps = cast(arange(math.ceil((end - start) / step)), FLOAT64)
    else:
        refuse_op("of integers between fractions")
    steps = steps if type(step) is int and step == 1 else steps * step
    return steps if type(start) is int and start == 0 else steps + start


def _number(x: Any) -> Any:
    if isinstance(x, (Value, np.generic)):
        return float(x) if (x.kind if isinstance(x, Value) else x.dtype).kind == "f" else size_of(x)
    return x


@rule(creation.linspace)
def _linspace(start: Any, end: Any, steps: Any) -> Any:
    start, end = cast(start, FLOAT64), cast(end, FLOAT64)
    return start + cast(arange(steps), FLOAT64) * (end - start) / larger(steps - 1, 1)


@rule(creation.eye)
def _eye(n: Any, m: Any) -> Value:
    return each("Equal", unsqueeze(arange(n), 1), arange(n if m is None else m))


def _drawing(op: str) -> Any:
    def emit(*shape: Any, size: Any) -> Value:
        return node(op, full(sizes_of(shape, size), 0, FLOAT32))

    return emit


@rule(random.uniform_, role="refill")
def _uniform(x: Value, low: float, high: float) -> Value:
    return node("RandomUniformLike", full(x.shape, 0, FLOAT32), low=float(low), high=float(high))


@rule(random.normal_, role="refill")
def _normal(x: Value, mean: float, std: float) -> Value:
    return node("RandomNormalLike", full(x.shape, 0, FLOAT32), mean=float(mean), scale=float(std))


@rule(random.normal, role="draw")
def _around(mean: Any, std: Any, size: Any, *, result: Any) -> Value:
    mean, std = (cast(x, kind_of(result.dtype)) for x in (mean, std))
    shape = broadcast(mean.shape, std.shape) if size is None else sizes_of(size)
    return each("Add", mean, std * node("RandomNormalLike", full(shape, 0, FLOAT32)))


@rule(random.bernoulli, role="draw")
def _bernoulli(x: Value, p: float | None) -> Value:
    return node("RandomUniformLike", full(x.shape, 0, FLOAT32)) < (x if p is None else p)


rule(random.rand, role="draw")(_drawing("RandomUniformLike"))
rule(random.randn, role="draw")(_drawing("RandomNormalLike"))
rule(random.rand_like, role="draw")(lambda x: node("RandomUniformLike", full(x.shape, 0, FLOAT32)))
rule(random.randn_like, role="draw")(lambda x: node("RandomNormalLike", full(x.shape, 0, FLOAT32)))
