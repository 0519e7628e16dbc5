"""Resizing images and sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinydnn import _core
from tinydnn._autograd.replay import replayed, warn
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import number, unwrap
from tinydnn._ops.taps import Taps, mix
from tinydnn._ops.windows import Sizes, as_images, pair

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
    if 0 in plane:
        raise RuntimeError(f"interpolate: an input of shape {shape} has nothing to resize")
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
