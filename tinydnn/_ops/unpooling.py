"""Putting pooled values back where max pooling found them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.precision import widened
from tinydnn._ops.windows import Sizes, per_dim


def _unpool(
    dims: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
) -> Tensor:
    op = f"max_unpool{dims}d"
    shape = unwrap(op, input).shape
    if len(shape) - dims not in (1, 2) or unwrap(op, indices).shape != shape:
        raise RuntimeError(
            f"{op}: expected images and their indices, got {shape} and {tuple(indices.shape)}"
        )
    size = per_dim(op, "kernel_size", kernel_size, dims)
    step = per_dim(op, "stride", stride or kernel_size, dims)
    sides = per_dim(op, "padding", padding, dims, 0)
    usual = [(shape[i] - 1) * step[i] + size[i] - 2 * sides[i] for i in range(-dims, 0)]
    plane = usual if output_size is None else output_size[-dims:]
    input = widened(input) if mode.autocast else input
    blank = input.new_zeros(*shape[:-dims], math.prod(plane))
    return blank.scatter_(-1, indices.flatten(-dims), input.flatten(-dims)).unflatten(-1, plane)


@replayed
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put each value back at the index where ``max_pool1d`` found it, among zeros."""
    return _unpool(1, input, indices, kernel_size, stride, padding, output_size)


@replayed
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put each value back at the index where ``max_pool2d`` found it, among zeros."""
    return _unpool(2, input, indices, kernel_size, stride, padding, output_size)


@replayed
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put each value back at the index where ``max_pool3d`` found it, among zeros."""
    return _unpool(3, input, indices, kernel_size, stride, padding, output_size)
