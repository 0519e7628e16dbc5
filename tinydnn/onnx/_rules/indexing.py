"""Indexing, gathering and embeddings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tinydnn._ops import along, arguments, embedding, gather, indexing
from tinydnn.onnx import _building as build
from tinydnn.onnx._building import END, axis_of, size_of
from tinydnn.onnx._graph import (
    BOOL,
    INT64,
    Value,
    broadcast,
    cast,
    constant,
    each,
    graph,
    integers,
    node,
)
from tinydnn.onnx._refusal import refuse, refuse_op
from tinydnn.onnx._rules.table import decomposition, rule
from tinydnn.onnx._sizes import Int, Symbol, larger, least, same, smaller

# Engines check indices themselves, and the shortcut for expanded indices reads strides.
decomposition(arguments.check_range)(lambda *_, **__: None)
decomposition(gather._as_rows)(lambda *_: None)


def _bound(given: Any, size: Int, default: Int) -> Int:
    """Where a slice starts or stops, counted from the front."""
    if given is None or same(size_of(given), 0):
        return default if given is None else 0
    given = size_of(given)
    if least(given) >= 0 or least(-given) > 0:
        return smaller(given, size) if least(given) >= 0 else larger(size + given, 0)
    is_negative = smaller(larger(-given, 0), 1)
    return larger(smaller(given + is_negative * size, size), 0)


def _slice(x: Value, axis: int, item: slice) -> Value:
    size, step = x.shape[axis], 1 if item.step is None else size_of(item.step)
    start, stop = _bound(item.start, size, 0), _bound(item.stop, size, size)
    span = stop if same(start, 0) else larger(stop - start, 0)
    length = (span + step - 1) // step
    if same(length, size):
        return x
    ends = (0 if item.start is None else item.start, END if item.stop is None else item.stop)
    return build.sliced(x, axis, size_of(ends[0]), size_of(ends[1]), length, step)


def _items(key: Any, rank: int) -> list[Any]:
    """Each item is None, a slice, one index, or a tensor of them. Masks become their positions."""
    is_tuple = isinstance(key, tuple) or (
        isinstance(key, list)
        and len(key) < 32
        and any(x is None or x is ... or isinstance(x, (Value, list, tuple, slice)) for x in key)
    )
    items: list[Any] = []
    for item in key if is_tuple else (key,):
        if isinstance(item, (list, tuple)) and any(isinstance(x, (Value, Symbol)) for x in item):
            item = integers(item)
        elif isinstance(item, (list, tuple, range, bool, np.bool_)):
            item = constant(np.array(item, None if np.size(item) else INT64))
        if isinstance(item, Value) and item.kind in (BOOL, np.uint8):
            if item.data is None or not item.rank:
                refuse(
                    "indexing with a mask gives a size that depends on the mask's values, which "
                    "cannot be exported to ONNX; use where() or masked_fill()"
                )
            items += map(constant, item.data.nonzero())
        else:
            items.append(item)
    whole = [slice(None)] * (rank - sum(x is not None and x is not ... for x in items))
    dots = next((i for i, x in enumerate(items) if x is ...), len(items))
    return items[:dots] + whole + [x for x in items[dots:] if x is not ...]


@rule(indexing.getitem, role="view")
def getitem(x: Value, key: Any) -> Value:
    axis, indices = 0, {}
    for item in _items(key, x.rank):
        if item is None:
            x = build.unsqueeze(x, axis)
        elif type(item) is slice:
            x = _slice(x, axis, item)
        elif isinstance(item, Value) and item.rank:
            indices[axis] = cast(item, INT64)
        else:
            x, axis = build.gather(x, axis, item), axis - 1
        axis += 1
    axes = list(indices)
    if len(axes) < 2:
        return build.gather(x, axes[0], indices[axes[0]]) if axes else x
    shape = broadcast(*(index.shape for index in indices.values()))
    columns = [build.unsqueeze(build.expand(i, shape), len(shape)) for i in indices.values()]
    x = build.permute(x, axes + [axis for axis in range(x.rank) if axis not in axes])
    places = build.concat(columns, len(shape))
    y = node("GatherND", x, places, shape=shape + x.shape[len(axes) :])
    # The result of neighbouring indices stands where they stood, and that of others in front.
    before, rank = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0, len(shape)
    return build.permute(
        y, [*range(rank, rank + before), *range(rank), *range(rank + before, y.rank)]
    )


@rule(indexing.take)
def _take(x: Value, *indices: Value | None) -> Value:
    return getitem(x, tuple(index or slice(None) for index in indices))


@rule(indexing.narrow, role="view")
def _narrow(x: Value, dim: int, start: Any, length: Any) -> Value:
    axis, start = axis_of(x, dim), size_of(start)
    return build.narrow(x, axis, start + x.shape[axis] if start < 0 else start, size_of(length))


rule(indexing.select, role="view")(lambda x, dim, index: build.gather(x, axis_of(x, dim), index))


@rule(along.take_along)
def _take_along(x: Value, _: str, dim: int, index: Value) -> Value:
    return node("GatherElements", x, cast(index, INT64), shape=index.shape, axis=axis_of(x, dim))


@rule(gather.one_hot)
def _one_hot(x: Value, classes: Any) -> Value:
    if same(classes, -1):
        refuse_op("without num_classes")
    return each("Equal", build.unsqueeze(cast(x, INT64), x.rank), build.arange(classes))


@rule(embedding.embedding)
def _embedding(input: Value, weight: Value, _: Any, max_norm: Any) -> Any:
    if max_norm is not None:
        refuse_op("with max_norm")
    return build.gather(weight, 0, input)


@rule(embedding.embedding_bag)
def _embedding_bag(input: Value, weight: Value, offsets: Value | None, *settings: Any) -> Any:
    max_norm, _, _, mode, _, factors, has_end, padding = settings
    rows, input = _embedding(input, weight, None, max_norm), cast(input, INT64)
    if factors is not None:
        rows = rows * build.unsqueeze(factors, factors.rank)
    if offsets is None and padding is None:
        return build.reduce(mode.title(), rows, 1)
    count, size = math.prod(input.shape), weight.shape[1]
    rows, ids = build.reshape(rows, (count, size)), build.reshape(input, (count,))
    if offsets is None:
        bags, owners = input.shape[0], build.arange(count) / input.shape[1]
    else:
        offsets, bags = cast(offsets, INT64), offsets.shape[0] - bool(has_end)
        starts = build.scatter(
            build.full((count + 1,), 0, INT64), 0, offsets, cast(1, INT64), "add"
        )
        owners = node("CumSum", build.narrow(starts, 0, 0, count), 0) - 1
    if padding is not None:  # it goes to one more bag, which is dropped
        owners = build.where(each("Equal", ids, padding % weight.shape[0]), bags, owners)
    owners = build.unsqueeze(owners, 1)

    def totals(values: Value, start: float, reduction: str) -> Value:
        empty = build.full((bags + 1, values.shape[1]), start, rows.kind)
        found = build.scatter(empty, 0, build.expand(owners, values.shape), values, reduction)
        return build.narrow(found, 0, 0, bags)

    counts = totals(build.full((count, 1), 1, rows.kind), 0, "add")
    if mode == "max":
        if graph().opset < 18:
            refuse_op("in mode 'max' at opset_version 17")
        return build.where(counts > 0, totals(rows, -math.inf, "max"), 0)
    sums = totals(rows, 0, "add")
    return sums / each("Max", counts, 1) if mode == "mean" else sums
