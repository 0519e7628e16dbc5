"""Reductions, running sums and sorting."""

from __future__ import annotations

import math
from typing import Any

from tinydnn._ops import ordering, reduction, statistics
from tinydnn.onnx import _building as build
from tinydnn.onnx._building import axes_of, axis_of, kind_of, reduce, replaced
from tinydnn.onnx._graph import BOOL, INT64, Value, cast, each, node, nodes, widened
from tinydnn.onnx._refusal import refuse_op
from tinydnn.onnx._rules.arithmetic import operands
from tinydnn.onnx._rules.table import rule
from tinydnn.onnx._sizes import Int


def _reducing(op: str) -> Any:
    def emit(x: Value, dim: Any, keepdim: bool, *, result: Any) -> Value:
        return reduce(op, cast(x, kind_of(result.dtype)), dim, keepdim)

    return emit


rule(reduction.sum)(_reducing("Sum"))
rule(reduction.mean)(_reducing("Mean"))
rule(reduction.amax)(_reducing("Max"))
rule(reduction.amin)(_reducing("Min"))
rule(statistics.prod)(_reducing("Prod"))
rule(statistics.logsumexp)(_reducing("LogSumExp"))


def _position(op: str, x: Value, dim: int | None, keepdim: bool) -> Value:
    if dim is None or not x.rank:
        found = _position(op, build.reshape(x, (math.prod(x.shape),)), 0, False)
        return build.reshape(found, (1,) * x.rank if keepdim else ())
    axis = axis_of(x, dim)
    shape = replaced(x.shape, axis, *[1] * bool(keepdim))
    return node("Arg" + op, widened(x), shape=shape, kind=INT64, axis=axis, keepdims=int(keepdim))


def _extreme(op: str) -> Any:
    def emit(x: Value, dim: Any, keepdim: bool, *, other: Value | None, result: Any) -> Any:
        if other := other or (dim if isinstance(dim, Value) else None):
            return each(op, *operands(result, x, other))
        values = reduce(op, x, dim, keepdim)
        return values if dim is None else (values, _position(op, x, dim, keepdim))

    return emit


rule(reduction.max)(_extreme("Max"))
rule(reduction.min)(_extreme("Min"))
rule(reduction.argmax)(lambda x, dim, keepdim: _position("Max", x, dim, keepdim))
rule(reduction.argmin)(lambda x, dim, keepdim: _position("Min", x, dim, keepdim))


@rule(statistics.var)
def _var(x: Value, dim: Any, unbiased: bool, keepdim: bool, *, correction: Any) -> Any:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    deviations = x - reduce("Mean", x, dim, True)
    count = math.prod(x.shape[axis] for axis in axes_of(x, dim))
    freedom = cast(count - (int(unbiased) if correction is None else correction), x.kind)
    return reduce("Sum", deviations * deviations, dim, keepdim) / each("Max", freedom, 0)


@rule(statistics.std)
def _std(*args: Any, correction: Any) -> Value:
    return each("Sqrt", _var(*args, correction=correction))


@rule(statistics.norm)
def _norm(input: Value, p: Any, dim: Any, keepdim: bool, *, result: Any) -> Value:
    if isinstance(p, str) and p != "fro":
        refuse_op(f"with p={p!r}")
    x, p = cast(input, kind_of(result.dtype)), 2 if p is None or isinstance(p, str) else float(p)
    if p in (1, 2):
        return reduce(f"L{int(p)}", x, dim, keepdim)
    if math.isinf(p):
        return reduce("Max" if p > 0 else "Min", each("Abs", x), dim, keepdim)
    if p == 0:
        return reduce("Sum", cast(cast(x, BOOL), x.kind), dim, keepdim)
    return each("Pow", _sum_of_powers(x, p, dim, keepdim), 1 / p)


@rule(statistics.sum_of_powers)
def _sum_of_powers(x: Value, p: float, dims: Any, keepdim: bool) -> Value:
    return reduce("Sum", each("Pow", each("Abs", x), p), dims, keepdim)


@rule(statistics.cumsum)
def _cumsum(input: Value, dim: int, *, result: Any) -> Value:
    x = cast(input, kind_of(result.dtype))
    return node("CumSum", widened(x), axis_of(x, dim)) if x.rank else x


@rule(ordering.topk)
def _topk(x: Value, k: Int, dim: int, largest: bool) -> tuple[Value, ...]:
    if not x.rank:
        return x, cast(0, INT64)
    x, axis, k = widened(x), axis_of(x, dim), build.size_of(k)
    outputs = [Value(replaced(x.shape, axis, k), kind) for kind in (x.kind, INT64)]
    return nodes("TopK", [x, [k]], outputs, axis=axis, largest=int(largest))


@rule(ordering.sort)
def _sort(x: Value, dim: int, descending: bool) -> tuple[Value, ...]:
    return _topk(x, x.shape[axis_of(x, dim)] if x.rank else 1, dim, descending)


rule(ordering.argsort)(lambda x, dim, descending: _sort(x, dim, descending)[1])
