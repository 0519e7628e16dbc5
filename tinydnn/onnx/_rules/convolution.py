"""Convolutions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tinydnn._ops import convolution, volumes
from tinydnn.onnx._building import sizes_of, squeeze, unsqueeze
from tinydnn.onnx._graph import Value, node
from tinydnn.onnx._rules.table import rule
from tinydnn.onnx._sizes import Int


def per_dim(value: Any, dims: int) -> list[Int]:
    return (sizes_of((value,)) * dims)[:dims]


def fixed(value: Any, dims: int) -> list[int]:
    """A setting that ONNX takes as an attribute, which cannot be dynamic."""
    return list(map(int, per_dim(value, dims)))


def batched(layer: Callable[[Value], Any], x: Value, dims: int) -> Any:
    """ONNX's layers on images need a batch."""
    if x.rank == dims + 2:
        return layer(x)
    found = layer(unsqueeze(x, 0))
    return squeeze(found, 0) if isinstance(found, Value) else [squeeze(each, 0) for each in found]


@rule(convolution.conv1d, convolution.conv2d, volumes.conv3d)
def _conv(
    input: Value, weight: Value, bias: Any, stride: Any, padding: Any, dilation: Any, groups: Any
) -> Any:
    dims = weight.rank - 2
    kernel, steps, gaps = (fixed(each, dims) for each in (weight.shape[2:], stride, dilation))
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, gaps, strict=True)]
    if isinstance(padding, str):
        totals = [(span - 1) * (padding == "same") for span in spans]
    else:
        totals = [2 * side for side in fixed(padding, dims)]
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]

    def layer(x: Value) -> Value:
        axes = zip(x.shape[2:], totals, spans, steps, strict=True)
        plane = [(size + total - span) // step + 1 for size, total, span, step in axes]
        return node(
            "Conv", x, weight, bias, shape=(x.shape[0], weight.shape[0], *plane),
            kernel_shape=kernel, strides=steps, pads=pads, dilations=gaps, group=int(groups),
        )  # fmt: skip

    return batched(layer, input, dims)


@rule(convolution.conv_transpose1d, convolution.conv_transpose2d, volumes.conv_transpose3d)
def _conv_transpose(input: Value, weight: Value, bias: Any, *settings: Any) -> Any:
    dims, (stride, padding, extra, groups, dilation) = weight.rank - 2, settings
    kernel, steps, pads, extras, gaps = (
        fixed(each, dims) for each in (weight.shape[2:], stride, padding, extra, dilation)
    )

    def layer(x: Value) -> Value:
        axes = zip(x.shape[2:], kernel, steps, pads, extras, gaps, strict=True)
        plane = [(n - 1) * s - 2 * p + (k - 1) * gap + 1 + more for n, k, s, p, more, gap in axes]
        return node(
            "ConvTranspose", x, weight, bias, shape=(x.shape[0], weight.shape[1] * groups, *plane),
            kernel_shape=kernel, strides=steps, pads=pads * 2, output_padding=extras,
            dilations=gaps, group=int(groups),
        )  # fmt: skip

    return batched(layer, input, dims)
