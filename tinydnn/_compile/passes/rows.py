"""Products with gathered rows, computed on the rows where they lie in their table.

A multiply, a multiply and a sum, a small matmul, a sum and its gradient are all one thing: a
product of two arrays, added up over some axes. Where one axis runs along rows, that is either dot
products of rows or weighted sums of them. Plain SGD can apply such sums without storing them, and
so can the scatter that adds up a dense gradient.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from tinydnn._compile.graph import F32, Call, Graph, Ref, copy, elementwise
from tinydnn._core import dtype

_SHORTEST_ROW = 16  # one vector
_MOST_PAIRS = 256  # of rows in one batch of a matmul. Past that, a real matmul repays the gather.
_LONG_SUM = 1 << 14  # as in csrc/kernels/staging.cpp: a longer scatter may add up in float64


class _Axis(NamedTuple):
    """An axis of the product, with each array's stride along it. It is summed if `out` is 0."""

    size: int
    x: int
    y: int
    out: int


class _Product(NamedTuple):
    calls: list[Call]
    x: Ref
    y: Ref
    out: Ref
    axes: list[_Axis]

    def swapped(self) -> _Product:
        axes = [axis._replace(x=axis.y, y=axis.x) for axis in self.axes]
        return _Product(self.calls, self.y, self.x, self.out, axes)


def fuse_row_products(graph: Graph) -> None:
    gathers = [call for call in graph if _is_row_gather(call)]
    read: set[Call] = set()
    for call in graph:
        product = _as_product(graph, call)
        if not product:
            continue
        scaling = _row_scaling(graph, product)
        gathered = any(graph.producer(ref) in gathers for ref in (product.x, product.y))
        if not gathered and not _is_update(graph.consumer((scaling or product).out)):
            continue
        if fused := _dots(product) or _mix(product) or _mix(product.swapped()):
            graph.replace(product.calls, fused)
            if scaling and fused.kernel == "row_mix":
                _scale_weights(graph, fused, scaling)
    for call in graph:
        if call.kernel == "sparse SGD":
            _read_through_mix(graph, call, gathers)
    for call in graph:
        if call.kernel in ("row_dots", "row_mix"):
            _read_in_place(graph, call, read)
    for call in graph:
        if _is_update(call):
            _fuse_update(graph, call)
    # A gradient that has to be stored is still applied with one write to each row.
    mixes = [call for call in graph if call.kernel == "row_mix"]
    for call in graph:
        if call.kernel == "sparse SGD" and _read_through_mix(graph, call, mixes):
            _fuse_update(graph, call)
    # The calls that read a gather's rows in place check its indices, so it need not run for that.
    graph.remove(
        *(
            call
            for call in gathers
            if call in read
            and not graph.readers(call.out.block)
            and graph.is_private(call.out.block)
        )
    )


def _is_row_gather(call: Call) -> bool:
    if call.kernel != "gather" or len(call.inputs) != 2 or call.attributes["first_axis"] != 0:
        return False
    table = call["table"]
    return table.dtype is F32 and len(table.shape) == 2 and table.strides[1] == 1


def _is_update(call: Call | None) -> bool:
    """Whether it adds rows to a float32 table, at a vector of indices."""
    if call and call.kernel == "index_put":
        adds = call.attributes == {"accumulate": True, "first_axis": 0} and len(call.inputs) == 2
        if not adds or call["indices"].numel > _LONG_SUM:
            return False
    elif not call or call.kernel != "sparse SGD" or call["indices"].numel >= 2**31:
        return False
    table = call.out
    return table.dtype is F32 and len(table.shape) == 2 and table.strides[1] == 1


def _is_sum(call: Call) -> bool:
    """Whether it is a sum or a mean."""
    return call.kernel == "reduce" and call.attributes["reduction"] == "sum"


def _as_product(graph: Graph, call: Call) -> _Product | None:
    calls, out, shape = [call], call.out, call.out.shape
    if any(ref.dtype is not F32 for ref in (out, *call.given)) or graph.producer(out) is not call:
        return None
    if call.kernel == "matmul" and not call.get("bias"):
        x, y = call["input"], call["weight"]
        if math.prod(sorted((*shape[-2:], x.shape[-1]))[:2]) > _MOST_PAIRS:
            return None
        shape = (*shape, x.shape[-1])
        x, y, broadcast = _with_axis(x, -1), _with_axis(_transposed(y), -2), _with_axis(out, None)
    elif call.formula == "mul":
        (x, y), broadcast = call.given, out
        total = graph.consumer(out)
        if (
            total
            and _is_sum(total)
            and not total.attributes["mean"]
            and total["input"].is_same(out)
            and graph.unchanged(call.given, call, total)
        ):
            calls, out, broadcast = [call, total], total.out, total.out
    elif _is_sum(call):
        x, shape, broadcast = call["input"], call["input"].shape, out
        y = Ref.number(out.numel / x.numel if call.attributes["mean"] else 1)
    elif call.kernel == "broadcast_to":
        x, y, broadcast = call["input"], Ref.number(call.attributes["scale"]), out
    else:
        return None
    strides = (ref.broadcast_to(shape).strides for ref in (x, y, broadcast))
    axes = [_Axis(*axis) for axis in zip(shape, *strides, strict=True) if axis[0] > 1]
    return _Product(calls, x, y, out, axes)


def _transposed(ref: Ref) -> Ref:
    return ref._replace(
        shape=(*ref.shape[:-2], *ref.shape[:-3:-1]),
        strides=(*ref.strides[:-2], *ref.strides[:-3:-1]),
    )


def _with_axis(ref: Ref, at: int | None) -> Ref:
    """With an axis of size 1 before axis `at`, or at the end."""
    at = len(ref.shape) if at is None else at
    return ref._replace(
        shape=(*ref.shape[:at], 1, *ref.shape[at:]),
        strides=(*ref.strides[:at], 0, *ref.strides[at:]),
    )


def _merged(*groups: Sequence[_Axis]) -> list[_Axis] | None:
    """Each group of axes as one axis, if every array steps evenly through it."""
    result = []
    for group in groups:
        total = group[-1] if group else _Axis(1, 0, 0, 0)
        for axis in reversed(group[:-1]):
            if axis[1:] != tuple(total.size * stride for stride in total[1:]):
                return None
            total = total._replace(size=total.size * axis.size)
        result.append(total)
    return result


def _view(ref: Ref, which: str, *axes: _Axis) -> Ref:
    return ref._replace(
        shape=tuple(axis.size for axis in axes),
        strides=tuple(getattr(axis, which) for axis in axes),
    )


def _dots(product: _Product) -> Call | None:
    summed = [axis for axis in product.axes if not axis.out]
    if len(summed) != 1 or summed[0][1:3] != (1, 1) or summed[0].size < _SHORTEST_ROW:
        return None
    kept = [axis for axis in product.axes if axis.out]
    axes = _merged(
        [a for a in kept if a.x and a.y],
        [a for a in kept if not a.y],
        [a for a in kept if a.y and not a.x],
    )
    if not axes:
        return None
    b, m, n = axes
    x, y = _view(product.x, "x", b, m, *summed), _view(product.y, "y", b, n, *summed)
    result = _view(product.out, "out", b, m, n)
    return Call.of("row_dots", {"x_wraps": False, "y_wraps": False}, result=result, x=x, y=y)


def _mix(product: _Product) -> Call | None:
    """With `x` as the rows and `y` as their weights."""
    along = [axis for axis in product.axes if axis[1:] == (1, 0, 1) and axis.size >= _SHORTEST_ROW]
    if len(along) != 1:
        return None
    rest = [axis for axis in product.axes if axis is not along[0]]
    axes = _merged(
        [a for a in rest if a.out and a.x],
        [a for a in rest if a.out and not a.x],
        [a for a in rest if not a.out],
    )
    if not axes:
        return None
    b, m, n = axes
    return Call.of(
        "row_mix",
        {"rows_wraps": False},
        result=_view(product.out, "out", b, m, *along),
        weights=_view(product.y, "y", b, m, n),
        rows=_view(product.x, "x", b, n, *along),
    )


def _row_scaling(graph: Graph, product: _Product) -> Call | None:
    """The product's only consumer, if that multiplies each of its rows by a number."""
    rows, call = product.out, graph.consumer(product.out)
    if not call or call.formula != "mul" or graph.producer(call.out) is not call:
        return None
    plain = Ref.new(rows.shape)
    factors = [ref for ref in call.given if not ref.is_same(rows)]
    if not (len(factors) == 1 and rows.same_strides(plain) and call.out.same_strides(plain)):
        return None
    scales = factors[0].same_strides(Ref.new((*rows.shape[:-1], 1)))
    floats = factors[0].dtype is F32 and call.out.dtype is F32
    movable = graph.unchanged([product.x, product.y], product.calls[-1], call)
    return call if scales and floats and movable else None


def _scale_weights(graph: Graph, mix: Call, scaling: Call) -> None:
    """Scale a mix's weights, which are few, in place of the rows that it makes."""
    rows, weights, length = mix.out, mix["weights"], scaling.out.shape[-1]
    if rows.shape[2] != length:
        return
    factor = next(ref for ref in scaling.given if ref.block is not rows.block)
    steps = (*(step // length for step in rows.strides[:2]), 0)
    scaled = Ref.new(weights.shape)
    graph.remove(mix, scaling)
    factor = factor._replace(shape=weights.shape, strides=steps)
    graph.add(elementwise("mul", scaled, weights, factor), scaling.position - 2**-12)
    mix["weights"] = scaled
    mix["result"] = rows._replace(block=scaling.out.block, offset=scaling.out.offset)
    graph.add(mix, scaling.position)


def _unchanged_rows(result: Ref, rows: Ref) -> Call:
    """A mix that copies contiguous rows."""
    count, length = rows.numel // rows.shape[-1], rows.shape[-1]
    shaped: dict[str, Any] = {"shape": (count, 1, length), "strides": (length, length, 1)}
    return Call.of(
        "row_mix",
        {"rows_wraps": False},
        result=result._replace(**shaped),
        weights=Ref.number(1).broadcast_to((count, 1, 1)),
        rows=rows._replace(**shaped),
    )


def _has_plain_rows(update: Call) -> bool:
    rows = update.given[0]
    long = _is_update(update) and update.out.shape[1] >= _SHORTEST_ROW and rows.numel > 0
    return long and rows.dtype is F32 and rows.same_strides(Ref.new(rows.shape))


def _read_through_mix(graph: Graph, update: Call, sources: Container[Call]) -> bool:
    """If one of `sources` makes an update's rows, put a mix between them, for it to absorb."""
    rows = update["rows"]
    if graph.producer(rows) not in sources or not _has_plain_rows(update):
        return False
    result = Ref.new(rows.shape)
    graph.add(_unchanged_rows(result, rows), update.position - 2**-12)
    graph.rewire(update, {rows: result})
    return True


def _read_in_place(graph: Graph, call: Call, read: set[Call]) -> None:
    """Point a call's rows at the table and the indices that they were gathered from."""
    for name in ("x", "y") if call.kernel == "row_dots" else ("rows",):
        rows = call[name]
        gather = graph.producer(rows)
        if not (gather and _is_row_gather(gather) and graph.unchanged(gather.given, gather, call)):
            continue
        table, indices = gather["table"], gather["indices"]
        length = table.shape[1]
        if rows.shape[2] != length or any(
            step % length for step in (rows.offset, *rows.strides[:2])
        ):
            continue
        if indices.dtype is not dtype.int64 or not indices.same_strides(
            plain := Ref.new(indices.shape, dtype.int64)
        ):
            plain = Ref.new(indices.shape, dtype.int64)
            graph.add(copy(plain, indices), gather.position)
            graph.rewire(gather, {indices: plain})
            indices = plain
        steps = tuple(step // length for step in rows.strides[:2])
        graph.remove(call)
        offset = indices.offset + rows.offset // length
        call[name] = table
        call[f"{name}_indices"] = Ref(indices.block, offset, rows.shape[:2], steps, dtype.int64)
        call.attributes[f"{name}_wraps"] = not gather.attributes["embedding"]
        call.ops = ["gather", *call.ops]
        graph.add(call, call.position)
        if rows.is_whole():
            read.add(gather)


def _fuse_update(graph: Graph, update: Call) -> None:
    table, (rows, indices) = update.out, update.given
    mix = graph.producer(rows)
    if not mix or mix.kernel != "row_mix" or graph.consumer(mix.out) is not update:
        return
    shape = mix.out.shape
    if table.shape[1:] != shape[2:]:
        return
    if not (
        mix.out.same_strides(Ref.new(shape))
        and rows.is_whole()
        and rows.same_strides(Ref.new(rows.shape))
    ):
        return
    if indices.dtype is not dtype.int64 or not indices.same_strides(Ref.new(indices.shape)):
        return
    if any(ref.block is table.block for ref in mix.given):
        return
    # The fused update reads the mix's inputs later than the mix did. If another table's update
    # writes them in between, this one moves ahead of it, unless that crosses a use of its table.
    position = update.position
    writes = [call for ref in mix.given for call in graph.writers(ref.block)]
    if between := [call.position for call in writes if mix.position < call.position < position]:
        position = min(between) - 2**-10
        rivals = (
            graph.readers(table.block) + graph.writers(table.block) + graph.writers(indices.block)
        )
        if any(position < call.position < update.position for call in rivals):
            return
    sources = {name: mix.get(name) for name in ("weights", "rows", "rows_indices")}
    attributes = {**mix.attributes, "puts": update.kernel == "index_put"}
    fused = Call.of("row_update", attributes, table=table, table_indices=indices, **sources)
    fused.scalars = update.scalars
    update.position = position
    graph.replace([mix, update], fused)
