"""Attention in several heads, between learned projections."""

from __future__ import annotations

from collections.abc import Sequence

from tinydnn._autograd.tape import Tensor
from tinydnn._ops.attention import as_bias, attend, attention_weights
from tinydnn._ops.dropout import dropout
from tinydnn._ops.join import cat
from tinydnn._ops.linalg import linear
from tinydnn._ops.rearrange import pad


def projected_heads(
    inputs: Sequence[Tensor],
    weight: Tensor | Sequence[Tensor],
    bias: Tensor | None,
    heads: int,
    batch_first: bool,
) -> list[Tensor]:
    """The query, key and value as (batch, head, time, features), from one weight or three."""
    query, key, value = inputs
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        shapes = ", ".join(str(tuple(each.shape)) for each in inputs)
        raise AssertionError(f"MultiheadAttention: expected 3 dims or 2, got shapes {shapes}")
    if isinstance(weight, Tensor) and query is key is value:
        parts = list(linear(query, weight, bias).chunk(3, -1))
    else:
        weights = weight.chunk(3) if isinstance(weight, Tensor) else weight
        parts = list(map(linear, inputs, weights, [None] * 3 if bias is None else bias.chunk(3)))
    for i, x in enumerate(parts):
        x = x.unsqueeze(0) if query.ndim == 2 else x if batch_first else x.transpose(0, 1)
        parts[i] = x.unflatten(2, (heads, x.shape[2] // heads)).transpose(1, 2)
    return parts


def merged_mask(
    pairs: Tensor | None, padding: Tensor | None, q: Tensor, keys: int
) -> Tensor | None:
    """The sum of an `attn_mask` and a `key_padding_mask`, to add to the heads' scores."""
    batch, heads, queries, _ = q.shape
    total = None
    for name, mask, shared, batched, leading in (
        ("attn_mask", pairs, (queries, keys), (batch * heads, queries, keys), (batch, heads)),
        ("key_padding_mask", padding, (keys,), (batch, keys), (batch, 1)),
    ):
        if mask is None:
            continue
        is_shared = mask.ndim == len(shared)
        if mask.shape != (shared if is_shared else batched):
            raise RuntimeError(
                f"MultiheadAttention: {name} has shape {tuple(mask.shape)}, not one of "
                f"{[shared, batched]}"
            )
        bias = mask.to(q.dtype) if mask.is_floating_point() else as_bias(mask.bool(), q.dtype)
        bias = bias.reshape(*((1, 1) if is_shared else leading), -1, keys)
        total = bias if total is None else total + bias
    return total


def with_extra_keys(
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    zero: bool,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Append a learned key and value, and then one of zeros. No mask hides them."""
    if (bias_k is None) != (bias_v is None):
        raise AssertionError("MultiheadAttention: give both bias_k and bias_v, or neither")
    if bias_k is not None and bias_v is not None:
        k, v = (
            cat([x, bias.to(x.dtype).view(1, x.shape[1], 1, -1).expand(x.size(0), -1, -1, -1)], 2)
            for x, bias in ((k, bias_k), (v, bias_v))
        )
    if zero:
        k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
    return k, v, None if mask is None else pad(mask, (0, k.shape[2] - mask.shape[3]))


def attended(
    operands: tuple[Tensor, Tensor, Tensor, Tensor | None],
    shape: Sequence[int],
    batch_first: bool,
    p: float,
    is_causal: bool,
    need_weights: bool,
    average: bool,
) -> tuple[Tensor, Tensor | None]:
    """The heads' results side by side in the query's `shape`, and the attention weights."""
    (q, k, v, mask), batched = operands, len(shape) == 3
    order = (2, 0, 1, 3) if batched and not batch_first else (0, 2, 1, 3)
    if not need_weights:
        return attend(q, k, v, mask, p, is_causal).permute(order).reshape(shape), None
    weights = dropout(attention_weights(q, k, mask, is_causal), p)
    mixed = (weights @ v).permute(order).reshape(shape)
    weights = weights.mean(1, dtype=weights.dtype) if average else weights
    return mixed, weights if batched else weights.squeeze(0)


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """``nn.MultiheadAttention`` with the given weights, over (time, batch, features).

    `static_k` and `static_v`, (batch * heads, time, features), replace the projected key and value.
    """
    op, size = "multi_head_attention_forward", embed_dim_to_check
    if query.shape[-1:] != (size,) or num_heads < 1 or size % num_heads:
        raise AssertionError(
            f"{op}: a query of {tuple(query.shape)} is not {num_heads} heads of {size}"
        )
    apart = (q_proj_weight, k_proj_weight, v_proj_weight)
    given = [w for w in (apart if use_separate_proj_weight else [in_proj_weight]) if w is not None]
    if len(given) != (3 if use_separate_proj_weight else 1):
        raise AssertionError(f"{op}: a projection's weight is None")
    weight = given if use_separate_proj_weight else given[0]
    q, k, v = projected_heads((query, key, value), weight, in_proj_bias, num_heads, False)
    k = k if static_k is None else static_k.unflatten(0, q.shape[:2])
    v = v if static_v is None else static_v.unflatten(0, q.shape[:2])
    mask = merged_mask(attn_mask, key_padding_mask, q, k.shape[2])
    if bias_k is not None or bias_v is not None or add_zero_attn:
        k, v, mask = with_extra_keys(k, v, mask, bias_k, bias_v, add_zero_attn)
    settings = (dropout_p if training else 0.0, attn_mask is None and is_causal, need_weights)
    mixed, weights = attended((q, k, v, mask), query.shape, False, *settings, average_attn_weights)
    return linear(mixed, out_proj_weight, out_proj_bias), weights
