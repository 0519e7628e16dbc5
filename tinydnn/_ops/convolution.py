"""Convolution, and transposed convolution, which is its gradient by the input."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.fused import Arrays, Computed, fused, has_floats, like
from tinydnn._ops.precision import lowered
from tinydnn._ops.windows import Pair, Sizes, Windows, as_images, fold, pair, unfold


@replayed
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """``conv2d`` over (batch, channels, length)."""
    return _convolution("conv1d", 1, input, weight, bias, stride, padding, dilation, groups)


@replayed
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide `weight`, (out, in / groups, height, width), over (batch, in, height, width).

    `padding` may be "same" or "valid".
    """
    return _convolution("conv2d", 2, input, weight, bias, stride, padding, dilation, groups)


@replayed
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """``conv_transpose2d`` over (batch, channels, length)."""
    settings = (stride, padding, dilation, groups, output_padding)
    return _convolution("conv_transpose1d", 1, input, weight, bias, *settings)


@replayed
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of ``conv2d``, with a `weight` of (in, out / groups, height, width)."""
    settings = (stride, padding, dilation, groups, output_padding)
    return _convolution("conv_transpose2d", 2, input, weight, bias, *settings)


def sides(
    op: str, padding: Sizes | str, dims: int, size: Pair, dilation: Pair
) -> tuple[Pair, Pair]:
    """The padding before and after, each as (height, width), with the depth first in 3-d."""
    if not isinstance(padding, str):
        both = pair(op, "padding", padding, dims, least=0)
        return both, both
    if padding not in ("same", "valid"):
        raise RuntimeError(f"{op}: padding must be 'same', 'valid' or sizes, got {padding!r}")
    totals = [gap * (n - 1) * (padding == "same") for n, gap in zip(size, dilation, strict=True)]
    return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)


def _convolution(
    op: str,
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
    output_padding: Sizes | None = None,
) -> Tensor:
    if mode.autocast:
        input, weight, bias = lowered(input), lowered(weight), lowered(bias)
    transposed = output_padding is not None
    check(op, dims, unwrap(op, input), unwrap(op, weight), bias, groups, transposed)
    kernel = weight if dims == 2 else weight.unsqueeze(2)
    size, gaps = kernel._array.shape[2:], pair(op, "dilation", dilation, dims)
    steps = pair(op, "stride", stride, dims)
    if padding == "same" and steps != (1, 1):
        raise RuntimeError(f"{op}: padding='same' needs a stride of 1, got {stride}")
    windows = Windows(size, steps, gaps, *sides(op, padding, dims, size, gaps))
    extra = () if output_padding is None else pair(op, "output_padding", output_padding, dims, 0)

    def layer(images: Tensor) -> Tensor:
        # As in PyTorch, the result shows channels-last strides if the weight or a 2-d input does.
        channels_last = kernel._array.suggests_channels_last() or (
            dims == 2 and images._array.suggests_channels_last()
        )
        if transposed:
            return _transposed(op, images, kernel, bias, windows, groups, extra, channels_last)
        return _direct(op, images, kernel, bias, windows, groups, channels_last)

    result: Tensor = as_images(op, input, dims, layer)
    return result


def check(
    op: str, dims: int, x: Array, w: Array, bias: Tensor | None, groups: int, transposed: bool
) -> None:
    shape = w.shape
    if len(shape) != dims + 2 or 0 in shape or groups < 1 or shape[0] % groups:
        raise RuntimeError(f"{op}: a weight of shape {shape} does not suit {groups} group(s)")
    takes, gives = (shape[0], shape[1] * groups) if transposed else (shape[1] * groups, shape[0])
    if x.ndim in (dims + 1, dims + 2) and x.shape[-dims - 1] != takes:
        raise RuntimeError(
            f"{op}: a weight of shape {shape} in {groups} group(s) takes {takes} channels, but the "
            f"input of shape {x.shape} has {x.shape[-dims - 1]}"
        )
    if bias is not None and unwrap(op, bias).shape != (gives,):
        raise RuntimeError(f"{op}: a bias of shape {tuple(bias.shape)} is not for {gives} channels")
    if x.dtype is not w.dtype:
        raise RuntimeError(f"{op}: the input is {x.dtype.name}, but the weight is {w.dtype.name}")


def _weight_gradient(
    dw: Array, db: Array | None, grad: Array, x: Array, settings: dict[str, object]
) -> bool:
    """Fill `dw` and `db`, unless oneDNN declines. A long sum is made of some images at a time."""
    batch, _, height, width = grad.shape
    step = max(_core.LONGEST_SUM // max(height * width, 1), 1)
    if batch <= step:
        return bool(_core.convolution_weight_gradient([dw, db], [grad, x], settings))
    starts = range(0, batch, step)
    parts = [each and _core.empty((len(starts), *each.shape), each.dtype) for each in (dw, db)]
    for number, start in enumerate(starts):
        images = [each.slice(0, start, min(step, batch - start), 1) for each in (grad, x)]
        rows = [each and each.select(0, number) for each in parts]
        if not _core.convolution_weight_gradient(rows, images, settings):
            return False
    for total, part in zip((dw, db), parts, strict=True):
        if total and part:
            _core.copy_into(total, _core.sum(part, (0,), False, False))
    return True


def _direct(
    op: str,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    windows: Windows,
    groups: int,
    channels_last: bool,
) -> Tensor:
    counts = windows.counts(op, input._array.shape)
    shape = (input._array.shape[0], weight._array.shape[0], *counts)
    settings = windows.settings(groups=groups)

    def definition(x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        rows = w.reshape(groups, len(w) // groups, -1)
        columns = unfold(x, windows, counts)
        y = (rows @ columns.view(len(x), groups, rows.shape[2], math.prod(counts))).view(shape)
        return y if b is None else y + b.view(-1, 1, 1)

    def forward(x: Array, w: Array, b: Array | None) -> Computed:
        y = _core.empty_image(shape, x.dtype, channels_last)
        return ([y], ()) if _core.convolution([y], [x, w, b], settings) else None

    def gradient(
        grads: Sequence[Array], needs: Sequence[bool], x: Array, w: Array, b: Array | None
    ) -> Arrays | None:
        dx = _core.empty_image(x.shape, x.dtype, channels_last) if needs[0] else None
        dw, db = (like(w), like(b)) if needs[1] or needs[2] else (None, None)
        if dx and not _core.convolution_input_gradient([dx], [grads[0], w], settings):
            return None
        if dw and not _weight_gradient(dw, db, grads[0], x, settings):
            return None
        return dx, dw, db

    takes = has_floats if groups > 1 else _core.onednn_takes  # the depthwise loops take float64
    operands = input, weight, bias
    return fused(
        op, operands, definition, forward, gradient, channels_last=channels_last, takes=takes
    )[0]


def _transposed(
    op: str,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    windows: Windows,
    groups: int,
    extra: Pair,
    channels_last: bool,
) -> Tensor:
    batch, _, *counts = input._array.shape
    if any(extra[i] >= max(windows.stride[i], windows.dilation[i]) for i in (0, 1)):
        raise RuntimeError(f"{op}: output_padding {extra} must be below the stride or the dilation")
    whole = [(counts[i] - 1) * windows.stride[i] + windows.span(i) + extra[i] for i in (0, 1)]
    size = [whole[i] - 2 * windows.before[i] for i in (0, 1)]
    if min(size + counts) < 1:
        raise RuntimeError(f"{op}: an input of shape {tuple(input.shape)} gives a size of {size}")
    shape = (batch, weight._array.shape[1] * groups, *size)
    after = tuple(windows.after[i] - extra[i] for i in (0, 1))
    settings = windows._replace(after=after).settings(groups=groups)

    def definition(x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        rows = w.reshape(groups, len(w) // groups, -1)
        parts = rows.mT @ x.reshape(batch, groups, rows.shape[1], math.prod(counts))
        y = fold(parts.view(*shape[:2], math.prod(windows.size), *counts), windows, size)
        return y if b is None else y + b.view(-1, 1, 1)

    def forward(x: Array, w: Array, b: Array | None) -> Computed:
        y = _core.empty_image(shape, x.dtype, channels_last)
        if not _core.convolution_input_gradient([y], [x, w], settings):
            return None
        return [_core.add(y, b.view((-1, 1, 1)), y) if b else y], ()

    def gradient(
        grads: Sequence[Array], needs: Sequence[bool], x: Array, w: Array, b: Array | None
    ) -> Arrays | None:
        dx = _core.empty_image(x.shape, x.dtype, channels_last) if needs[0] else None
        dw = like(w) if needs[1] else None
        if dx and not _core.convolution([dx], [grads[0], w, None], settings):
            return None
        if dw and not _weight_gradient(dw, None, x, grads[0], settings):
            return None
        return dx, dw, _core.sum(grads[0], (0, 2, 3), False, False) if needs[2] else None

    return fused(
        op, (input, weight, bias), definition, forward, gradient, channels_last=channels_last
    )[0]
