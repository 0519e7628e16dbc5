"""Directions and distances of vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor, record
from tinydnn._core import Array
from tinydnn._ops.arguments import Dims, common_shape, number, unwrap
from tinydnn._ops.arithmetic import mul
from tinydnn._ops.fused import Arrays, Computed, fused, has_floats, like
from tinydnn._ops.precision import widened
from tinydnn._ops.statistics import norm, precise
from tinydnn._ops.views import broadcast_tensors


@replayed
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` if that is larger."""
    x = precise("normalize", input)
    return (x / norm(x, p, dim, True).clamp(min=eps)).to(input.dtype)


@replayed
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`."""
    x1, x2 = broadcast_tensors(x1, x2)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)


@replayed
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of ``x1 - x2 + eps`` along the last dim."""
    return norm(x1 - x2 + eps, p, -1, keepdim)


@replayed
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    if mode.autocast:
        x1, x2 = widened(x1), widened(x2)
    a, b, p = unwrap("cdist", x1).shape, unwrap("cdist", x2).shape, number("cdist", p)
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-1]:
        raise RuntimeError(f"cdist: expected matrices with rows of one length, got {a} and {b}")
    batch, kind = common_shape("cdist", a[:-2], b[:-2]), _core.result_type(x1, x2)
    x1, x2 = (
        x.to(kind).expand(*batch, -1, -1).reshape(math.prod(batch), *x.shape[-2:]) for x in (x1, x2)
    )
    settings = {"p": float(p)}

    def definition(left: Tensor, right: Tensor) -> Tensor:
        gaps = left.unsqueeze(2) - right.unsqueeze(1)
        found: Tensor = norm(gaps, p if a[-1] else 2, -1)
        if p != math.inf:
            return found
        # Unlike in the norm, each tie gets the whole gradient.
        ties = (gaps.abs() == found.unsqueeze(-1)).sum(-1).clamp(min=1)
        return record("cdist", found._array, (found, mul, ties))

    def forward(left: Array, right: Array) -> Computed:
        if p < 0 or not right.numel:
            return None
        out = _core.empty((left.shape[0], a[-2], b[-2]), left.dtype)
        _core.distances([out], [left, right], settings)
        return [out], [out]

    def gradient(
        grads: Sequence[Array], needs: Sequence[bool], left: Array, right: Array, out: Array
    ) -> Arrays:
        weights = grads[0]
        if p not in (0, 1, math.inf):
            weights = _core.div(weights, out if p == 2 else _core.pow(out, p - 1))
            _core.where(_core.eq(out, 0), 0, weights, weights)
        first, second = like(left) if needs[0] else None, like(right) if needs[1] else None
        if first:
            _core.distances_gradient([first], [weights, out, left, right], settings)
        if second:
            pairs = [each.transpose(1, 2) for each in (weights, out)]
            _core.distances_gradient([second], [*pairs, right, left], settings)
        return first, second

    # The gradient needs distances that are more precise than bfloat16.
    operands = precise("cdist", x1), precise("cdist", x2)
    (found,) = fused("cdist", operands, definition, forward, gradient, takes=has_floats)
    return found.view(*batch, a[-2], b[-2]).to(kind)
