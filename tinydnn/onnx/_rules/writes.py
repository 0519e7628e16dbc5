"""Writes in place. Each rule gives what the first argument holds afterwards."""

from __future__ import annotations

from typing import Any

from tinydnn._autograd import aliasing
from tinydnn._ops import along, indexing, write
from tinydnn.onnx import _building as build
from tinydnn.onnx._graph import BOOL, INT64, Value, cast, each
from tinydnn.onnx._rules import arithmetic
from tinydnn.onnx._rules.indexing import getitem
from tinydnn.onnx._rules.table import rule


def _fitted(value: Any, like: Value) -> Value:
    """Leading dims of size 1 may be extra."""
    value = cast(value, like.kind)
    return build.expand(
        build.reshape(value, value.shape[max(value.rank - like.rank, 0) :]), like.shape
    )


@rule(write.copy_, write.fill_, aliasing.store, role="write")
def _copy(x: Value, source: Any) -> Value:
    return _fitted(source, x)


rule(write.zero_, role="write")(lambda x: _fitted(0, x))
rule(write.sub_, role="write")(arithmetic.sub)
rule(write.div_, role="write")(arithmetic.div)
rule(write.mul_, role="write")(lambda x, other: each("Mul", x, other))


@rule(write.add_, role="write")
def _add(x: Value, other: Any, scaled: Value | None, *, alpha: Any, result: Any) -> Value:
    if scaled is not None:
        other, alpha = scaled, alpha * other
    return arithmetic.add(x, other, alpha=alpha, result=result)


@rule(indexing.write_at, role="write")
def _write_at(x: Value, key: Any, value: Any, accumulate: bool) -> Value:
    if isinstance(value, (tuple, list)):
        value = build.concat([build.unsqueeze(cast(item, x.kind), 0) for item in value], 0)
    is_mask = isinstance(key, Value) and key.kind == BOOL and key.data is None
    if is_mask and not accumulate and cast(value, x.kind).rank <= x.rank - key.rank:
        return build.where(
            build.reshape(key, key.shape + (1,) * (x.rank - key.rank)), value, x, x.kind
        )
    places = getitem(build.positions(x), key)
    values = _fitted(value, Value(places.shape, x.kind))
    return build.written_at(x, places, values, "add" if accumulate else "none")


@rule(indexing.put_, role="write")
def _put(x: Value, indices: list[Value | None], values: Value, accumulate: bool) -> Value:
    return _write_at(x, tuple(index or slice(None) for index in indices), values, accumulate)


@rule(along.put_along_, role="write")
def _put_along(x: Value, _: str, dim: int, index: Value, values: Value, accumulate: bool) -> Value:
    reduction = "add" if accumulate else "none"
    return build.scatter(x, build.axis_of(x, dim), cast(index, INT64), values, reduction)
