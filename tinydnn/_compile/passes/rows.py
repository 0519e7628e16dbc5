"""Products with gathered rows, computed on the rows where they lie in their table.

A multiply, a multiply and a sum, a small matmul, a sum and its gradient are all one thing: a
product of two arrays, added up over some axes. Where one axis runs along rows, that is either dot
products of rows or weighted sums of them, and plain SGD can apply such sums without storing them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tinydnn._compile.graph import F32, Call, Graph, Ref
from tinydnn._core import dtype

_SHORTEST_ROW = 16  # one vector
_MOST_PAIRS = 256  # of rows in one batch of a matmul. Past that, a real matmul repays the gather.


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
        updates = graph.consumer(product.out)
        gathered = any(graph.producer(ref) in gathers for ref in (product.x, product.y))
        if not gathered and not (updates and updates.kernel == "sparse SGD"):
            continue
        if fused := _dots(product) or _mix(product) or _mix(product.swapped()):
            fused = graph.replace(product.calls, fused)
    for call in graph:
        if call.kernel in ("row_dots", "row_mix"):
            _read_in_place(graph, call, read)
    for call in graph:
        if call.kernel == "sparse SGD":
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
    if call.kernel != "gather" or len(call.inputs) != 2 or call.attributes[1] != 0:
        return False
    table = call.given[0]
    return table.dtype is F32 and len(table.shape) == 2 and table.strides[1] == 1


def _as_product(graph: Graph, call: Call) -> _Product | None:
    calls, out, shape = [call], call.out, call.out.shape
    if (
        call.settings
        or any(ref.dtype is not F32 for ref in (out, *call.given))
        or graph.producer(out) is not call
    ):
        return None
    if call.kernel == "matmul" and not call.inputs[2]:
        x, y = call.given
        if math.prod(sorted((*shape[-2:], x.shape[-1]))[:2]) > _MOST_PAIRS:
            return None
        shape = (*shape, x.shape[-1])
        x, y, spread = _with_axis(x, -1), _with_axis(_transposed(y), -2), _with_axis(out, None)
    elif call.formula == "mul":
        (x, y), spread = call.given, out
        total = graph.consumer(out)
        if (
            total
            and total.ops == ["sum"]
            and total.given[0].is_same(out)
            and graph.unchanged(call.given, call, total)
        ):
            calls, out, spread = [call, total], total.out, total.out
    elif call.ops in (["sum"], ["mean"]):
        x, shape, spread = call.given[0], call.given[0].shape, out
        y = Ref.number(out.numel / x.numel if call.ops == ["mean"] else 1)
    elif call.kernel == "spread":
        x, y, spread = call.given[0], Ref.number(call.scalars[0]), out
    else:
        return None
    strides = (ref.broadcast_to(shape).strides for ref in (x, y, spread))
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
    return Call(
        "row_dots", [_view(product.out, "out", b, m, n)], [x, None, y, None], (False, False)
    )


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
    inputs = [_view(product.y, "y", b, m, n), _view(product.x, "x", b, n, *along), None]
    return Call("row_mix", [_view(product.out, "out", b, m, *along)], inputs, (False,))


def _read_in_place(graph: Graph, call: Call, read: set[Call]) -> None:
    """Point a call's rows at the table and the indices that they were gathered from."""
    for number, at in enumerate((0, 2) if call.kernel == "row_dots" else (1,)):
        rows = call.inputs[at]
        gather = rows and graph.producer(rows)
        if not (
            rows
            and gather
            and _is_row_gather(gather)
            and graph.unchanged(gather.given, gather, call)
        ):
            continue
        table, indices = gather.given
        length = table.shape[1]
        if rows.shape[2] != length or any(
            step % length for step in (rows.offset, *rows.strides[:2])
        ):
            continue
        if indices.dtype is not dtype.int64 or not indices.lies_like(
            plain := Ref.new(indices.shape, dtype.int64)
        ):
            plain = Ref.new(indices.shape, dtype.int64)
            graph.add(Call("copy", [plain], [indices], (), ["copy"]), gather.position)
            graph.rewire(gather, {indices: plain})
            indices = plain
        steps = tuple(step // length for step in rows.strides[:2])
        graph.remove(call)
        call.inputs[at : at + 2] = (
            table,
            Ref(
                indices.block,
                indices.offset + rows.offset // length,
                rows.shape[:2],
                steps,
                dtype.int64,
            ),
        )
        wraps = not gather.attributes[0]
        call.attributes = (*call.attributes[:number], wraps, *call.attributes[number + 1 :])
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
    if not (table.dtype is F32 and table.shape[1:] == shape[2:] and table.strides[1] == 1):
        return
    if not (
        mix.out.lies_like(Ref.new(shape))
        and rows.is_whole()
        and rows.lies_like(Ref.new(rows.shape))
    ):
        return
    if indices.dtype is not dtype.int64 or not indices.lies_like(Ref.new(indices.shape)):
        return
    if any(ref.block is table.block for ref in mix.given):
        return
    # Another table's update may come first and change the rows. This one can often go before it.
    position = update.position
    writes = [call for ref in mix.given for call in graph.writers(ref.block)]
    if between := [call.position for call in writes if mix.position < call.position < position]:
        position = min(between) - 2**-10
        rivals = (
            graph.readers(table.block) + graph.writers(table.block) + graph.writers(indices.block)
        )
        if any(position < call.position < update.position for call in rivals):
            return
    fused = Call(
        "row_update",
        [table],
        [*mix.inputs, indices],
        mix.attributes,
        [],
        update.scalars,
        update.settings,
    )
    update.position = position
    graph.replace([mix, update], fused)
