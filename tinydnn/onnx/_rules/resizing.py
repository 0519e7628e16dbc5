"""``interpolate`` and ``grid_sample``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinydnn._ops import resampling, sampling
from tinydnn.onnx import _building as build
from tinydnn.onnx._graph import FLOAT32, INT64, Value, cast, constant, each, graph, integers, node
from tinydnn.onnx._refusal import refuse_op
from tinydnn.onnx._rules.convolution import per_dim
from tinydnn.onnx._rules.pooling import adaptive
from tinydnn.onnx._rules.table import rule
from tinydnn.onnx._sizes import Int, same


@rule(resampling.interpolate)
def _interpolate(x: Value, size: Any, scale: Any, mode: str, *settings: Any) -> Any:
    (align, recompute, antialias), plane = settings, x.shape[2:]
    factors: Sequence[float] = []
    if size is None:
        factors = list(map(float, scale if isinstance(scale, Sequence) else [scale] * len(plane)))
        size = [_scaled(n, factor) for n, factor in zip(plane, factors, strict=True)]
    wanted, factors = per_dim(size, len(plane)), [] if recompute or align else factors
    shape = (*x.shape[:2], *wanted)
    if mode == "area":
        return adaptive("Average", len(plane), x, wanted)
    if mode.startswith("nearest"):
        return _nearest(x, wanted, factors, mode == "nearest-exact")
    if x.kind.kind != "f":
        refuse_op("of integers")
    attributes: dict[str, Any] = {
        "mode": "cubic" if mode == "bicubic" else "linear",
        "coordinate_transformation_mode": "align_corners" if align else "half_pixel",
    }
    if antialias:
        if align or mode == "lanczos" or graph().opset < 18:
            refuse_op("with antialias and align_corners, lanczos or opset_version 17")
        attributes.update(antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)
    if not factors or all(map(_is_exact, plane, wanted, factors)):
        return node("Resize", x, None, None, list(shape), shape=shape, **attributes)
    axes = list(zip(plane, wanted, factors, strict=True))
    if mode != "bicubic" or antialias:  # these copy an axis whose size stays
        factors = [1 if 1 < f < 2 and a == b else f for a, b, f in axes]
    elif all(1 <= f < 2 for f in factors) and all(a == b for a, b, f in axes if f > 1):
        refuse_op("by a factor that leaves every size as it is")  # ONNX Runtime would copy
    # The file's factors are float32. Rounded up they give at least the wanted size, never less.
    scales = np.array([1, 1, *factors], FLOAT32)
    scales = np.where(scales < [1, 1, *factors], np.nextafter(scales, np.inf), scales)
    y = node("Resize", x, None, constant(scales), shape=shape, **attributes)
    for axis, count in enumerate(wanted, 2):
        y = build.sliced(y, axis, 0, count, count)
    return y


def _is_exact(size: Int, wanted: Int, factor: float) -> bool:
    top, bottom = factor.as_integer_ratio()
    return same(size * top, wanted * bottom)


def _scaled(size: Int, factor: float) -> Int:
    if (factor * 64).is_integer():  # the product is exact, so it needs no floats
        top, bottom = factor.as_integer_ratio()
        return size * top // bottom
    return math.floor(size * factor)


def _nearest(x: Value, wanted: list[Int], factors: Sequence[float], exact: bool) -> Value:
    times = [count // size for size, count in zip(x.shape[2:], wanted, strict=True)]
    is_whole = all(
        same(n * size, count) for n, size, count in zip(times, x.shape[2:], wanted, strict=True)
    )
    if is_whole and build.is_fixed(times) and list(factors) in ([], times):
        return node(
            "Resize", x, None, constant(np.array([1, 1, *times], FLOAT32)),
            shape=(*x.shape[:2], *wanted), mode="nearest", nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        )  # fmt: skip
    # Resize rounds its coordinates in another way, and would now and then take the next pixel.
    for axis, (size, count) in enumerate(zip(x.shape[2:], wanted, strict=True), 2):
        step = cast(1 / factors[axis - 2] if factors else size / count, FLOAT32)
        if factors and len(wanted) == 2 and not exact:  # see _ops/resampling.py's _nearest_taps
            is_even = each("Equal", integers([size, 2 * size]), count)
            is_small = integers(sum(wanted)) <= resampling._SMALL_IMAGE
            is_special = each("And", build.reduce("Max", is_even, 0), is_small)
            step = build.where(is_special, size / count, step)
        places = (cast(build.arange(count), FLOAT32) + 0.5 * exact) * step
        x = build.gather(x, axis, each("Min", cast(places, INT64), size - 1))
    return x


@rule(sampling.grid_sample)
def _grid_sample(x: Value, grid: Value, mode: str, padding: str, align: bool | None) -> Value:
    if graph().opset >= 20:
        mode = mode.removeprefix("bi")
    elif x.rank != 4:
        refuse_op("of volumes below opset_version 20")
    return node(
        "GridSample", x, grid, shape=(*x.shape[:2], *grid.shape[1:-1]), mode=mode,
        padding_mode=padding, align_corners=int(bool(align)),
    )  # fmt: skip
