"""Resizing images and sequences."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn import _core
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import arange
from tinydnn._ops.fused import Arrays, Computed, fused
from tinydnn._ops.windows import Sizes, as_images, pair
from tinydnn._tensor import Tensor

_MODES = {3: ("nearest", "nearest-exact", "linear"), 4: ("nearest", "nearest-exact", "bilinear")}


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
    dims, plane = len(shape) - 2, (1, *shape[2:])[-2:]
    factors: Sequence[float] = ()
    if scale_factor is not None:
        factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * dims
        if len(factors) != dims:
            raise ValueError(f"interpolate: scale_factor {scale_factor} is not for shape {shape}")
        size = [int(n * factor) for n, factor in zip(shape[2:], factors, strict=True)]
    wanted = pair("interpolate", "size", size or 0, dims)
    # How far one step in the result moves in the input.
    steps = [plane[axis] / wanted[axis] for axis in (0, 1)]
    if factors and not recompute_scale_factor:
        steps[-dims:] = [1 / factor for factor in factors]
    result: Tensor = as_images(
        "interpolate", input, dims, lambda x: _resample(x, wanted, steps, mode, bool(align_corners))
    )
    return result


def _resample_axis(x: Tensor, dim: int, count: int, step: float, mode: str, align: bool) -> Tensor:
    last = x.shape[dim] - 1
    places = arange(count, dtype=x.dtype if x.is_floating_point() else dtype.float32)
    if "nearest" in mode:
        nearest = (places + 0.5 * (mode == "nearest-exact")) * step
        return x.index_select(dim, nearest.long().clamp(max=last))
    exact = places * (last / max(count - 1, 1)) if align else (places + 0.5) * step - 0.5
    exact = exact.clamp(0, last)
    low, share = exact.long(), (exact - exact.floor()).view(-1, *[1] * (3 - dim))
    high = (low + 1).clamp(max=last)
    return x.index_select(dim, low) * (1 - share) + x.index_select(dim, high) * share


def _resample(
    images: Tensor, size: Sequence[int], steps: Sequence[float], mode: str, align: bool
) -> Tensor:
    full, linear = images._array.shape, "linear" in mode

    def definition(x: Tensor) -> Tensor:
        for axis in (0, 1):
            x = _resample_axis(x, 2 + axis, size[axis], steps[axis], mode, align)
        return x

    def forward(x: Array) -> Computed:
        # The primitive derives its steps from the sizes, and rounds to the nearest element as
        # PyTorch does only when it enlarges by a whole factor.
        for length, count, step in zip(full[2:], size, steps, strict=True):
            if align or step != length / count or (count % length and not linear):
                return None
        y = _core.empty_channels_last((*full[:2], *size), x.dtype)
        return ([y], ()) if _core.resampling([y], [x], [linear]) else None

    def gradient(grads: Sequence[Array], needs: object) -> Arrays | None:
        dx = _core.empty_channels_last(full, grads[0].dtype)
        return [dx] if _core.resampling_gradient([dx], grads, [linear]) else None

    return fused("interpolate", (images,), definition, forward, gradient, linear=True)[0]
