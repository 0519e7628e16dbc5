"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._core import Array, dtype
from tinydnn._ops.arguments import python_scalar, unwrap
from tinydnn._ops.arithmetic import add
from tinydnn._ops.compare import where
from tinydnn._ops.creation import arange
from tinydnn._ops.dropout import check_probability, draw_key, masked
from tinydnn._ops.fused import Arrays, Computed, fused, will_differentiate
from tinydnn._ops.precision import lowered
from tinydnn._types import HALVES


@replayed
def as_bias(blocked: Tensor, kind: dtype) -> Tensor:
    """What to add to scores so that softmax ignores the blocked ones."""
    return where(blocked, -math.inf, 0.0).to(kind)


def _scale_for(query: Tensor, scale: float | None) -> float:
    return float(max(query.shape[-1], 1) ** -0.5 if scale is None else scale)


@replayed
def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None = None
) -> Tensor:
    """How much each query takes from each key. `mask` is added to the scores."""
    scores = query @ key.mT
    scale = _scale_for(query, scale)
    bias = mask
    if is_causal:
        future = arange(query.shape[-2]).unsqueeze(1) < arange(key.shape[-2])
        bias = as_bias(future, scores.dtype) if mask is None else where(future, -math.inf, mask)
    if bias is None:
        return (scores * scale).softmax(-1)
    if mask is None:
        return add(bias, scores, alpha=scale).softmax(-1)
    # A query that may see no key takes nothing, rather than NaN.
    sees = (bias != -math.inf).any(-1, keepdim=True)
    return add(where(sees, bias, 0), scores, alpha=scale).softmax(-1) * sees.to(scores.dtype)


@replayed
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None = None,
) -> Tensor:
    """The values, mixed by `attention_weights`. The kernel never holds all the weights at once."""
    p = python_scalar(check_probability("dropout", dropout_p))

    def definition(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, seed: Any) -> Tensor:
        weights = attention_weights(q, k, bias, is_causal, scale)
        return (weights if seed is None else masked(weights, seed, p)) @ v

    if query.dtype is key.dtype is value.dtype is dtype.float16:
        return attend(query.float(), key.float(), value.float(), mask, p, is_causal, scale).half()
    seed = draw_key() if p else None
    if will_differentiate(mask) or not query.dtype == key.dtype == value.dtype:
        return definition(query, key, value, mask, seed)
    settings = bool(is_causal), _scale_for(query, scale), p

    def forward(*inputs: Any) -> Computed:
        q, k, v, bias, seed = inputs
        out = _core.attention(q, k, v, bias, seed, *settings)
        return None if out is None else ([out], ())

    def gradient(grads: Sequence[Array], _needs: object, *inputs: Any) -> Arrays:
        q, k, v, bias, seed = inputs
        return [*_core.attention_backward(grads[0], q, k, v, bias, seed, *settings), None, None]

    if mask is not None and mask.dtype in HALVES:
        mask = mask.float()
    inputs = query, key, value, mask, seed
    return fused("scaled_dot_product_attention", inputs, definition, forward, gradient)[0]


@replayed
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """``softmax(query @ key.mT * scale + mask) @ value``, over the last two dims.

    A bool `attn_mask` is True where a query may look; a float one is added to the scores. With
    `enable_gqa`, groups of query heads (dim -3) share a key and value head.
    """
    op = "scaled_dot_product_attention"
    q, k, v = (unwrap(op, each).shape for each in (query, key, value))
    if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise RuntimeError(f"{op}: query {q}, key {k} and value {v} do not fit together")
    if mode.autocast:
        query, key, value = lowered(query), lowered(key), lowered(value)
    if enable_gqa:
        key, value = (each.repeat_interleave(q[-3] // each.shape[-3], -3) for each in (key, value))
    if attn_mask is not None:
        is_bool = unwrap(op, attn_mask).dtype is dtype.bool
        attn_mask = as_bias(~attn_mask, query.dtype) if is_bool else attn_mask.to(query.dtype)
    result = attend(query, key, value, attn_mask, dropout_p, is_causal, scale)
    return result.contiguous() if dropout_p else result  # as PyTorch's is
