"""Resizing images and sequences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinydnn import _core
from tinydnn._autograd.replay import replayed, warn
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import number, unwrap
from tinydnn._ops.creation import arange, tensor
from tinydnn._ops.fused import Arrays, Computed, fused
from tinydnn._ops.windows import Sizes, as_images, image_like, pair

_MODES = {3: ("nearest", "nearest-exact", "linear"), 4: ("nearest", "nearest-exact", "bilinear")}
_SMALL_IMAGE = 128  # the height plus the width up to which PyTorch uses its other nearest kernel


class _Axis(NamedTuple):
    length: int
    wanted: int
    step: float  # how far one step in the result moves in the input


@replayed
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize (batch, channels, height, width) or (batch, channels, length).

    `mode` is "nearest", "nearest-exact", and "bilinear" or "linear".
    """
    shape = unwrap("interpolate", input).shape
    if mode not in _MODES.get(len(shape), ()):
        raise NotImplementedError(f"interpolate: tinydnn lacks mode {mode!r} for shape {shape}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    if align_corners is not None and "nearest" in mode:
        raise ValueError(f"interpolate: align_corners means nothing for mode {mode!r}")
    if size is not None and recompute_scale_factor:
        warn("interpolate: recompute_scale_factor has no effect with a size")
    dims, plane = len(shape) - 2, (1, *shape[2:])[-2:]
    factors: Sequence[float] = ()
    if scale_factor is not None:
        given = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * dims
        factors = [number("interpolate", factor) for factor in given]
        if len(factors) != dims:
            raise ValueError(f"interpolate: scale_factor {scale_factor} is not for shape {shape}")
        size = [int(n * factor) for n, factor in zip(shape[2:], factors, strict=True)]
    wanted = pair("interpolate", "size", size or 0, dims)
    steps = [plane[axis] / wanted[axis] for axis in (0, 1)]
    if factors and not recompute_scale_factor:
        steps[-dims:] = [1 / factor for factor in factors]
    axes = list(map(_Axis, plane, wanted, steps))
    small = dims == 2 and sum(wanted) <= _SMALL_IMAGE

    def resample(images: Tensor) -> Tensor:
        if "linear" in mode:
            return _linear(images, axes, bool(align_corners))
        return _nearest(images, axes, mode == "nearest-exact", small)

    result: Tensor = as_images("interpolate", input, dims, resample)
    return result


def _sources(axis: _Axis, exact: bool, small: bool, double: bool) -> NDArray[np.int64]:
    """The nearest input element for each of the result's.

    Rounding decides between two neighbours, so every step rounds where PyTorch's does.
    """
    length, wanted, step = axis
    places = np.arange(wanted)
    if small and not exact and wanted in (length, 2 * length):
        step = length / wanted
    kind = np.float64 if double and not small else np.float32
    centres = (places + 0.5 * exact) * float(kind(step))
    if exact and not small:
        centres = np.maximum(centres - 0.5, 0).astype(kind).astype(np.float64) + 0.5
    return np.minimum(centres.astype(np.float32).astype(np.int64), length - 1)


@functools.lru_cache(256)
def _only_repeats(axis: _Axis, exact: bool, small: bool) -> bool:
    """Whether each element is repeated equally often: only then is oneDNN's rounding the same."""
    if not axis.length or axis.wanted % axis.length:
        return False
    repeated = np.arange(axis.length).repeat(axis.wanted // axis.length)
    return np.array_equal(_sources(axis, exact, small, False), repeated)


def _nearest(images: Tensor, axes: Sequence[_Axis], exact: bool, small: bool) -> Tensor:
    def definition(x: Tensor) -> Tensor:
        for dim, axis in enumerate(axes, 2):
            x = x.index_select(dim, tensor(_sources(axis, exact, small, x.dtype is dtype.float64)))
        return x

    agrees = all(_only_repeats(axis, exact, small) for axis in axes)
    return _resample(images, axes, definition, False, agrees)


def _blend(x: Tensor, dim: int, axis: _Axis, align: bool) -> Tensor:
    last, count = axis.length - 1, axis.wanted
    places = arange(count, dtype=x.dtype)
    exact = places * (last / max(count - 1, 1)) if align else (places + 0.5) * axis.step - 0.5
    exact = exact.clamp(0, last)
    low, share = exact.long(), (exact - exact.floor()).view(-1, *[1] * (3 - dim))
    high = (low + 1).clamp(max=last)
    return x.index_select(dim, low) * (1 - share) + x.index_select(dim, high) * share


def _linear(images: Tensor, axes: Sequence[_Axis], align: bool) -> Tensor:
    if images.dtype is dtype.uint8:
        return (_linear(images.float(), axes, align) + 0.5).byte()
    if not images.is_floating_point():
        return _linear(images.float(), axes, align)
    # An axis that keeps its size is copied, whatever the scale factor.
    resized = [(2 + i, axis) for i, axis in enumerate(axes) if axis.wanted != axis.length]

    def definition(x: Tensor) -> Tensor:
        for dim, axis in resized:
            x = _blend(x, dim, axis, align)
        return x if resized else x.clone()

    # The primitive derives its steps from the sizes.
    agrees = not align and all(axis.step == axis.length / axis.wanted for _, axis in resized)
    return _resample(images, axes, definition, True, agrees)


def _resample(
    images: Tensor,
    axes: Sequence[_Axis],
    definition: Callable[[Tensor], Tensor],
    linear: bool,
    primitive_agrees: bool,
) -> Tensor:
    full, channels_last = images._array.shape, images._array.suggests_channels_last()

    def forward(x: Array) -> Computed:
        if not primitive_agrees:
            return None
        y = image_like(x, (*full[:2], *(axis.wanted for axis in axes)))
        return ([y], ()) if _core.resampling([y], [x], {"linear": linear}) else None

    def gradient(grads: Sequence[Array], needs: object) -> Arrays | None:
        dx = _core.empty_image(full, grads[0].dtype, channels_last)
        return [dx] if _core.resampling_gradient([dx], grads, {"linear": linear}) else None

    return fused(
        "interpolate",
        (images,),
        definition,
        forward,
        gradient,
        linear=True,
        channels_last=channels_last,
    )[0]
