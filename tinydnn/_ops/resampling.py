"""Resizing sequences, images and volumes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinydnn import _core
from tinydnn._autograd.replay import replayed, warn
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import number, unwrap
from tinydnn._ops.formats import suggested_format
from tinydnn._ops.pooling import adaptive_avg_pool1d, adaptive_avg_pool2d
from tinydnn._ops.taps import Taps, mix, mix_along
from tinydnn._ops.volumes import adaptive_avg_pool3d
from tinydnn._ops.windows import Sizes, as_images, per_dim

_BLOCKY = ("nearest", "nearest-exact", "area")
_SMOOTH = {3: ("linear",), 4: ("bilinear", "bicubic", "lanczos"), 5: ("trilinear",)}  # by rank
_AREAS = (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)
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
    antialias: bool = False,
) -> Tensor:
    """Resize the one to three dims that follow the batch and the channels.

    `mode` is "nearest", "nearest-exact", "area", or by the number of dims "linear", "bilinear" or
    "trilinear". Images also take "bicubic", and with `antialias`, "lanczos".
    """
    shape = unwrap("interpolate", input).shape
    dims, plane = len(shape) - 2, shape[2:]
    _check(shape, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    if size is not None and recompute_scale_factor:
        warn("interpolate: recompute_scale_factor has no effect with a size")
    factors: Sequence[float] = ()
    if scale_factor is not None:
        given = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * dims
        factors = [number("interpolate", factor) for factor in given]
        if len(factors) != dims:
            raise ValueError(f"interpolate: scale_factor {scale_factor} is not for shape {shape}")
        size = [int(n * factor) for n, factor in zip(plane, factors, strict=True)]
    wanted = per_dim("interpolate", "size", size or 0, dims)
    if 0 in plane:
        raise RuntimeError(f"interpolate: an input of shape {shape} has nothing to resize")
    if mode == "area":
        return _AREAS[dims - 1](input, wanted)
    steps = [length / count for length, count in zip(plane, wanted, strict=True)]
    if factors and not recompute_scale_factor:
        steps = [1 / factor for factor in factors]
    axes, align = list(map(_Axis, plane, wanted, steps)), bool(align_corners)
    if dims == 3 or antialias or mode == "bicubic":
        resized = _axis_by_axis(input, axes, mode, align, antialias)
        return resized.contiguous(memory_format=suggested_format(input._array))
    axes = [_Axis(1, 1, 1.0)] * (dims == 1) + axes
    small = dims == 2 and sum(wanted) <= _SMALL_IMAGE

    def resample(images: Tensor) -> Tensor:
        if "linear" in mode:
            return _linear(images, axes, align)
        return _nearest(images, axes, mode == "nearest-exact", small)

    result: Tensor = as_images("interpolate", input, dims, resample)
    return result


def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The old name of ``interpolate``."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """The old name of ``interpolate`` in its default mode."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """The old name of bilinear ``interpolate`` with `align_corners`."""
    return interpolate(input, size, scale_factor, "bilinear", True)


def _check(shape: Sequence[int], mode: str, align: bool | None, antialias: bool) -> None:
    if len(shape) not in _SMOOTH or mode not in (*_BLOCKY, *_SMOOTH[len(shape)]):
        raise NotImplementedError(f"interpolate: there is no mode {mode!r} for shape {shape}")
    if align is not None and mode in _BLOCKY:
        raise ValueError(f"interpolate: align_corners means nothing for mode {mode!r}")
    if antialias and mode not in _SMOOTH[4]:
        raise ValueError(
            f"interpolate: antialias needs one of the modes {_SMOOTH[4]}, not {mode!r}"
        )
    if mode == "lanczos" and (align or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias, and no align_corners")


def _axis_by_axis(
    input: Tensor, axes: Sequence[_Axis], mode: str, align: bool, antialias: bool
) -> Tensor:
    """A filter with many taps takes fewer sums this way."""
    x, of_bytes = input, input.dtype is dtype.uint8 and "nearest" not in mode
    if "nearest" not in mode and x.dtype is not dtype.float64:
        x = x.float()
    passes = list(enumerate(axes, 2))
    # The last dim is the slowest to resize, so it goes when the image is smallest. Bytes are
    # rounded after each pass, in Pillow's order.
    if of_bytes or axes[0].wanted > axes[0].length:
        passes.reverse()
    for dim, axis in passes:
        if taps := _taps(axis, mode, align, antialias, x.dtype is dtype.float64):
            x = mix_along(x, "interpolate", dim, taps, axis.wanted)
            x = x.add_(0.5).clamp_(0, 255).floor_() if of_bytes else x
    x = x.to(input.dtype) if of_bytes or input.is_floating_point() else x
    return x.clone() if x is input else x


def _taps(axis: _Axis, mode: str, align: bool, antialias: bool, double: bool) -> Taps | None:
    """None for an axis that stays as it is."""
    length, wanted, step = axis
    if wanted == length and (step == 1 or antialias or mode == "trilinear"):
        return None
    if "nearest" in mode:
        return _nearest_taps(axis, mode == "nearest-exact", False, double)
    name = mode.removeprefix("bi").removeprefix("tri")
    if not antialias:
        return Taps(name + "_aligned" * align, step=step)
    if align:
        step = (length - 1) / (wanted - 1) if wanted > 1 else 0.0
    return Taps("antialiased_" + name, step=step)


def _nearest_taps(axis: _Axis, exact: bool, small: bool, double: bool) -> Taps:
    """Rounding decides between two neighbours, so the step is rounded where PyTorch's is."""
    length, wanted, step = axis
    if small and not exact and wanted in (length, 2 * length):
        step = length / wanted
    kind = "nearest" if not exact else "nearest_exact" if small else "nearest_exact_rounded"
    return Taps(kind, step=step if double and not small else float(np.float32(step)))


def _is_exact(axis: _Axis) -> bool:
    """Whether no place is rounded: only then does oneDNN pick the same neighbours."""
    factor, rest = divmod(axis.wanted, axis.length)
    return not rest and factor.bit_count() == 1 and axis.step == 1 / factor and axis.wanted < 2**22


def _nearest(images: Tensor, axes: Sequence[_Axis], exact: bool, small: bool) -> Tensor:
    own = [_nearest_taps(axis, exact, small, images.dtype is dtype.float64) for axis in axes]
    return _resample(images, axes, own, False, all(map(_is_exact, axes)))


def _linear(images: Tensor, axes: Sequence[_Axis], align: bool) -> Tensor:
    if images.dtype is dtype.uint8:
        return (_linear(images.float(), axes, align) + 0.5).byte()
    if not images.is_floating_point():
        return _linear(images.float(), axes, align)
    # An axis that keeps its size is copied, whatever the scale factor.
    resized = [axis for axis in axes if axis.wanted != axis.length]
    kind = "linear_aligned" if align else "linear"
    own = [Taps(kind, step=axis.step) if axis in resized else Taps("window") for axis in axes]
    # The primitive derives its steps from the sizes.
    agrees = not align and all(axis.step == axis.length / axis.wanted for axis in resized)
    return _resample(images, axes, own, True, agrees)


def _resample(
    images: Tensor, axes: Sequence[_Axis], own: Sequence[Taps], linear: bool, primitive_agrees: bool
) -> Tensor:
    def primitive(y: Array, x: Array) -> object:
        return _core.onednn_takes(x) and _core.resampling([y], [x], {"linear": linear})

    plane = [axis.wanted for axis in axes]
    return mix(images, "interpolate", own, plane, primitive if primitive_agrees else None)
