"""Batch, instance, layer, group, RMS and local response normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import python_scalar, unwrap
from tinydnn._ops.formats import suggested_format
from tinydnn._ops.fused import Arrays, Computed, fused, has_floats, like
from tinydnn._ops.pooling import avg_pool2d
from tinydnn._ops.rearrange import pad
from tinydnn._ops.statistics import precise
from tinydnn._types import finfo

_F32 = dtype.float32


def _check(op: str, shape: tuple[int, ...], **given: Tensor | None) -> None:
    for name, tensor in given.items():
        if tensor is not None and unwrap(op, tensor).shape != shape:
            raise RuntimeError(f"{op}: {name} has shape {tuple(tensor.shape)}, not {shape}")


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, *shape: int) -> Tensor:
    x = x if weight is None else x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


def _mean(x: Tensor, dims: Sequence[int]) -> Tensor:
    """0 for no elements, so that anomaly detection finds no NaN that nothing uses."""
    return x.mean(dims, keepdim=True) if x.numel() else x.sum(dims, keepdim=True)


def _empty_moments(shape: Sequence[int], kind: dtype = _F32) -> list[Array]:
    """Room for a kernel's mean and variance."""
    return [_core.empty(shape, kind), _core.empty(shape, kind)]


def _moments(x: Tensor, dims: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = _mean(x, dims)
    return mean, _mean((x - mean).square(), dims)


def _standardized(
    op: str,
    operands: tuple[Tensor, Tensor | None, Tensor | None],
    sizes: tuple[int, int, int, int, int],
    eps: float,
    centered: bool = True,
) -> list[Tensor]:
    """The contiguous result, the mean and the variance, from our own kernel.

    The operands are the input, the weight and the bias. The input is viewed with `sizes`: (outer,
    samples, groups, channels, run). Each group of each sample has its own statistics, and each
    channel of each group its own weight and bias.
    """
    shape, settings = operands[0]._array.shape, {"eps": eps, "centered": centered}

    def definition(x: Tensor, w: Tensor, b: Tensor) -> Sequence[Tensor]:
        x = x.reshape(sizes)
        mean = _mean(x, (0, 3, 4))
        rest = x - mean if centered else x
        var = _mean(rest.square(), (0, 3, 4))
        y = _affine(rest * (var + eps).rsqrt(), w, b, *sizes[2:4], 1).to(x.dtype)
        return y.contiguous().view(shape), mean.flatten(), var.flatten()

    def forward(x: Array, w: Array | None, b: Array | None) -> Computed:
        kind = dtype.float64 if x.dtype is dtype.float64 else _F32
        y, moments = _core.empty(shape, x.dtype), _empty_moments([sizes[1] * sizes[2]], kind)
        _core.standardize([y.view(sizes), *moments], [x.reshape(sizes), w, b], settings)
        return [y, *moments], moments

    def gradient(
        grads: Sequence[Array], needs: object, x: Array, w: Array, b: Array, *moments: Array
    ) -> Arrays:
        dx, dw, db = _core.empty(shape, x.dtype), like(w), like(b)
        given = [grads[0].reshape(sizes), x.reshape(sizes), *moments, w]
        _core.standardize_gradient([dx.view(sizes), dw, db], given, settings)
        return dx, dw, db

    return fused(op, operands, definition, forward, gradient, takes=has_floats)


def _move_average(
    average: Tensor | None, value: Tensor, momentum: Tensor | float, scale: float
) -> None:
    if average is not None:
        array = average._array.unversioned()  # an earlier forward in eval mode may have saved it
        _core.add_product(_core.mul(array, 1 - momentum), value, momentum * scale, array)


@replayed
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Tensor | float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel (dim 1).

    In training it uses the batch's statistics and moves the running ones towards them; otherwise
    it uses the running ones.
    """
    shape = unwrap("batch_norm", input).shape
    if len(shape) < 2:
        raise ValueError(f"batch_norm: expected (batch, channels, ...), got shape {shape}")
    statistics = {"running_mean": running_mean, "running_var": running_var}
    _check("batch_norm", shape[1:2], weight=weight, bias=bias, **statistics)
    count = shape[0] * math.prod(shape[2:])
    if training and count == 1:
        raise ValueError(
            f"batch_norm: expected more than 1 value per channel when training, got shape {shape}"
        )
    if not training and (running_mean is None or running_var is None):
        raise RuntimeError("batch_norm: running_mean and running_var are needed outside training")
    given = (None, None) if training else (running_mean, running_var)
    channels_last = input._array.suggests_channels_last()
    images = input if len(shape) == 4 else input.reshape(*shape[:2], math.prod(shape[2:]), 1)

    def definition(x: Tensor, w: Tensor, b: Tensor, *moments: Tensor) -> Sequence[Tensor]:
        if training and (run := math.prod(shape[2:])) >= 16:  # enough for the kernel's vectors
            return _standardized("batch_norm", (x, w, b), (shape[0], 1, shape[1], 1, run), eps)
        mean, var = _moments(x, (0, 2, 3)) if training else (m.view(-1, 1, 1) for m in moments)
        scale = _affine((var + eps).rsqrt().view(-1, 1, 1), w, None, -1, 1, 1)
        y = (x - mean) * scale
        y = (y if b is None else y.add_(b.reshape(-1, 1, 1))).to(x.dtype)
        return (y, mean.view(-1), var.view(-1)) if training else (y,)

    def forward(x: Array, *others: Array | None) -> Computed:
        y = _core.empty_image(x.shape, x.dtype, channels_last)
        moments = _empty_moments(shape[1:2]) if training else []
        done = _core.batch_norm([y, *(moments or (None, None))], [x, *others], {"eps": eps})
        return ([y, *moments], moments) if done else None

    def gradient(
        grads: Arrays, needs: object, x: Array, w: Array, b: Array, *moments: Array
    ) -> Arrays | None:
        found = [_core.empty_image(x.shape, x.dtype, channels_last), like(w, _F32), like(b, _F32)]
        operands = [grads[0], x, *moments[-2:], w]
        done = _core.batch_norm_gradient(
            found, operands, {"eps": eps, "batch_statistics": training}
        )
        return [*found, None, None] if done else None

    y, *moments = fused(
        "batch_norm",
        (images, weight, bias, *given),
        definition,
        forward,
        gradient,
        channels_last=channels_last,
    )
    if training and count:
        momentum = python_scalar(momentum)
        _move_average(running_mean, moments[0], momentum, 1)
        _move_average(running_var, moments[1], momentum, count / (count - 1))
    return y if len(shape) == 4 else y.view(shape)


@replayed
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel (dim 1) of each sample.

    With `use_input_stats` it uses the sample's statistics, and moves the running ones towards their
    mean over the batch. Otherwise it uses the running ones.
    """
    op = "instance_norm"
    shape, statistics = unwrap(op, input).shape, (running_mean, running_var)
    _check(
        op, shape[1:2], weight=weight, bias=bias, running_mean=running_mean, running_var=running_var
    )
    if not use_input_stats:
        return batch_norm(input, *statistics, weight, bias, False, momentum, eps).contiguous()
    if (count := math.prod(shape[2:])) == 1:
        raise ValueError(f"{op}: expected more than 1 value per channel and sample, got {shape}")
    y, *moments = _standardized(op, (input, weight, bias), (1, shape[0], shape[1], 1, count), eps)
    for average, moment, scale in zip(statistics, moments, (1, count / (count - 1)), strict=True):
        if average is not None and y.numel():
            mean = moment.detach().view(shape[:2]).mean(0)
            _move_average(average, mean, python_scalar(momentum), scale)
    return y


def _trailing(op: str, input: Tensor, normalized_shape: int | Sequence[int]) -> tuple[int, ...]:
    shape = unwrap(op, input).shape
    tail = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    if not tail or shape[-len(tail) :] != tail:
        raise RuntimeError(f"{op}: an input of shape {shape} does not end with {tail}")
    return tail


@replayed
def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize over the last dims, whose sizes are `normalized_shape`."""
    tail = _trailing("layer_norm", input, normalized_shape)
    _check("layer_norm", tail, weight=weight, bias=bias)
    shape = input._array.shape
    rows = (math.prod(shape[: -len(tail)]), math.prod(tail))

    def definition(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return _standardized("layer_norm", (x, w, b), (1, rows[0], 1, rows[1], 1), eps)[0]

    def flat(array: Array | None) -> Array | None:
        return array and array.reshape(rows[1:])

    def forward(x: Array, w: Array | None, b: Array | None) -> Computed:
        y, moments = _core.empty(shape, x.dtype), _empty_moments(rows[:1])
        done = _core.layer_norm(
            [y.view(rows), *moments], [x.reshape(rows), flat(w), flat(b)], {"eps": eps}
        )
        return ([y], moments) if done else None

    def gradient(
        grads: Sequence[Array], needs: object, x: Array, w: Array, b: Array, *moments: Array
    ) -> Arrays | None:
        dx, dw, db = _core.empty(shape, x.dtype), like(w, _F32), like(b, _F32)
        operands = [grads[0].reshape(rows), x.reshape(rows), *moments, flat(w)]
        done = _core.layer_norm_gradient(
            [dx.view(rows), flat(dw), flat(db)], operands, {"eps": eps}
        )
        return (dx, dw, db) if done else None

    return fused("layer_norm", (input, weight, bias), definition, forward, gradient)[0]


@replayed
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each sample's channels (dim 1) in `num_groups` groups."""
    shape = unwrap("group_norm", input).shape
    if len(shape) < 2 or num_groups < 1 or shape[1] % num_groups:
        raise RuntimeError(f"group_norm: the channels of shape {shape} are not {num_groups} groups")
    _check("group_norm", shape[1:2], weight=weight, bias=bias)
    sizes = (1, shape[0], num_groups, shape[1] // num_groups, math.prod(shape[2:]))
    y = _standardized("group_norm", (input, weight, bias), sizes, eps)[0]
    return y.contiguous(memory_format=suggested_format(input._array))


@replayed
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root mean square over the last dims. `eps` defaults to the precision used."""
    tail = _trailing("rms_norm", input, normalized_shape)
    _check("rms_norm", tail, weight=weight)
    x, shape = precise("rms_norm", input), input._array.shape
    sizes = (1, math.prod(shape[: -len(tail)]), 1, math.prod(tail), 1)
    eps = finfo(x.dtype).eps if eps is None else eps
    y = _standardized("rms_norm", (x, weight, None), sizes, eps, centered=False)[0]
    return y.to(input.dtype).contiguous(memory_format=suggested_format(input._array))


@replayed
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide by ``(k + alpha * m) ** beta``, for the mean square m of `size` nearby channels."""
    x = precise("local_response_norm", input)
    if x.ndim < 3 or size < 1:
        raise ValueError(
            f"local_response_norm: expected 3 dims or more and a positive size, got shape "
            f"{tuple(x.shape)} and size {size}"
        )
    if not x.numel():
        return input
    squares = pad(x.square().flatten(2), (0, 0, size // 2, (size - 1) // 2))
    # The pixels stand in for channels, along which pooling's vectors run.
    means = avg_pool2d(squares.unsqueeze(2).permute(0, 3, 1, 2), (size, 1), 1)
    scale = (means.permute(0, 2, 3, 1).reshape(x.shape) * alpha + k) ** -beta
    return x * scale if mode.autocast else (x * scale).to(input.dtype)
