"""Pooling."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tinydnn._ops import pooling, volumes
from tinydnn.onnx import _building as build
from tinydnn.onnx._graph import INT64, Value, cast, each, node, nodes
from tinydnn.onnx._refusal import refuse_op
from tinydnn.onnx._rules.convolution import batched, fixed, per_dim
from tinydnn.onnx._rules.shapes import pad
from tinydnn.onnx._rules.table import rule
from tinydnn.onnx._sizes import Int, same


class _Windows:
    """ONNX's ceil_mode keeps a last window that PyTorch drops, so we pad the end instead."""

    def __init__(
        self, dims: int, kernel: Any, stride: Any, padding: Any, gap: Any, ceil: Any
    ) -> None:
        self.kernel, self.before, self.gaps = (fixed(x, dims) for x in (kernel, padding, gap))
        self.steps = self.kernel if stride in (None, (), []) else fixed(stride, dims)
        self.spans = [
            (size - 1) * gap + 1 for size, gap in zip(self.kernel, self.gaps, strict=True)
        ]
        self.after = [
            min(side + step - 1, span - 1) if ceil else side
            for side, step, span in zip(self.before, self.steps, self.spans, strict=True)
        ]

    def padded(self, x: Value, after: list[int], value: float) -> Value:
        """`x` with all the padding in front and this much of it behind, which is then used up."""
        sides = [side for pair in zip(self.before[::-1], after[::-1], strict=True) for side in pair]
        self.before = [0] * len(after)
        self.after = [total - done for total, done in zip(self.after, after, strict=True)]
        return pad(x, sides, "constant", value)

    def pooled(self, op: str, x: Value, *extra: Any, **attributes: Any) -> tuple[Value, ...]:
        axes = zip(x.shape[2:], self.before, self.after, self.spans, self.steps, strict=True)
        shape = (*x.shape[:2], *((n + a + b - span) // step + 1 for n, a, b, span, step in axes))
        outputs, pads = [Value(shape, kind) for kind in (x.kind, *extra)], self.before + self.after
        return nodes(
            op, [x], outputs, kernel_shape=self.kernel, strides=self.steps, pads=pads, **attributes
        )


def _over_whole_axes(op: str, x: Value, dims: int, *settings: Any) -> Value | None:
    """As in ``max_pool1d(x, x.size(2))``, where the window may be dynamic."""
    kernel, stride, padding, gap = settings
    kernel = per_dim(kernel, dims)
    steps = kernel if stride is None or stride in ((), []) else per_dim(stride, dims)
    whole = [axis for axis in range(-dims, 0) if same(kernel[axis], x.shape[axis])]
    ones = [each[axis] for each in (kernel, steps) for axis in range(-dims, 0) if axis not in whole]
    ones += per_dim(gap, dims) + [side + 1 for side in per_dim(padding, dims)]
    if not whole or not all(same(n, 1) for n in ones):
        return None
    if len(whole) == dims:
        return _global(op, dims, x)  # type: ignore[no-any-return]
    return build.reduce(op.replace("Average", "Mean"), x, whole, True)


def _with_infinity(maxima: Value) -> Value:
    """ONNX Runtime gives the lowest finite number for a window that is all -inf."""
    if not maxima.is_masked:
        return maxima
    return build.where(maxima <= np.finfo(maxima.kind).min, -math.inf, maxima)


def _global(op: str, dims: int, input: Value) -> Any:
    def layer(x: Value) -> Value:
        found = node(f"Global{op}Pool", x, shape=(*x.shape[:2], *[1] * dims))
        return _with_infinity(found) if op == "Max" else found

    return batched(layer, input, dims)


def _max_pool(dims: int, input: Value, kernel: Any, stride: Any, *settings: Any) -> Any:
    padding, gap, ceil, with_indices = settings
    if not with_indices and (
        whole := _over_whole_axes("Max", input, dims, kernel, stride, padding, gap)
    ):
        return whole
    windows = _Windows(dims, kernel, stride, padding, gap, ceil)

    def layer(x: Value) -> Any:
        if any(side >= size for side, size in zip(windows.after, windows.kernel, strict=True)):
            if with_indices:
                refuse_op("with indices and this much padding")
            x = windows.padded(x, windows.after, -math.inf)  # more than ONNX Runtime's pools take
        found = windows.pooled("MaxPool", x, *[INT64] * with_indices, dilations=windows.gaps)
        if not with_indices:
            return _with_infinity(found[0])
        return _with_infinity(found[0]), each("Mod", found[1], math.prod(x.shape[2:]))

    return batched(layer, input, dims)


def _avg_pool(dims: int, input: Value, kernel: Any, stride: Any, *settings: Any) -> Any:
    padding, ceil, counts_padding, divisor = [*settings, 0][:4]
    if not divisor and (
        whole := _over_whole_axes("Average", input, dims, kernel, stride, padding, 1)
    ):
        return whole
    windows = _Windows(dims, kernel, stride, padding, 1, ceil)

    def layer(x: Value) -> Any:
        is_ragged = windows.after != windows.before
        if divisor:
            means = windows.pooled("AveragePool", x, count_include_pad=1)[0]
            return means * (math.prod(windows.kernel) / divisor)
        if counts_padding and is_ragged:  # the padding counts, but not what ceil_mode adds
            x = windows.padded(x, windows.before, 0)
        counted = int(counts_padding and not is_ragged)
        return windows.pooled("AveragePool", x, count_include_pad=counted)[0]

    return batched(layer, input, dims)


def adaptive(op: str, dims: int, x: Value, output_size: Any, with_indices: bool = False) -> Any:
    if with_indices:
        refuse_op("with indices")
    plane = x.shape[-dims:]
    given = output_size if isinstance(output_size, (tuple, list)) else [output_size] * dims
    wanted = [a if b is None else build.size_of(b) for a, b in zip(plane, given, strict=True)]
    if all(same(count, 1) for count in wanted):
        return _global(op, dims, x)
    pairs = list(zip(plane, wanted, strict=True))
    if build.is_fixed([*plane, *wanted]) and all(b and a % b == 0 for a, b in pairs):
        kernel = [a // b for a, b in pairs]
        if op == "Max":
            return _max_pool(dims, x, kernel, None, 0, 1, False, False)
        return _avg_pool(dims, x, kernel, None, 0, False, True)
    for axis, (size, count) in enumerate(pairs, x.rank - dims):
        x = x if same(size, count) else _adapted(op, x, axis, size, count)
    return x


def _adapted(op: str, x: Value, axis: int, size: Int, count: Int) -> Any:
    """Along one axis, over windows that differ in length."""
    windows = build.unsqueeze(build.arange(count), 1)
    starts, ends = windows * size / count, ((windows + 1) * size + (count - 1)) / count
    places = starts + build.arange(size // count + 2)
    found = build.gather(x, axis, each("Min", places, ends - 1))
    if op == "Max":
        return build.reduce("Max", found, axis + 1)
    trailing = (1,) * (x.rank - axis - 1)
    inside = build.reshape(places < ends, places.shape + trailing)
    lengths = build.reshape(cast(ends - starts, x.kind), (count, *trailing))
    return build.reduce("Sum", build.where(inside, found, 0), axis + 1) / lengths


for _dims, _ops in enumerate((pooling, pooling, volumes), 1):
    rule(getattr(_ops, f"max_pool{_dims}d"))(functools.partial(_max_pool, _dims))
    rule(getattr(_ops, f"avg_pool{_dims}d"))(functools.partial(_avg_pool, _dims))
    rule(getattr(_ops, f"adaptive_max_pool{_dims}d"))(functools.partial(adaptive, "Max", _dims))
    rule(getattr(_ops, f"adaptive_avg_pool{_dims}d"))(functools.partial(adaptive, "Average", _dims))
