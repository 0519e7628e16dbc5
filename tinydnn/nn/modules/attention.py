"""Attention with learned projections."""

from __future__ import annotations

import functools

from tinydnn._core import dtype as DType
from tinydnn._ops.attention import as_bias, attend, attention_weights
from tinydnn._ops.creation import empty, zeros
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn import init
from tinydnn.nn._overrides import call_from_constructor, overrides
from tinydnn.nn.modules.linear import Linear
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Attention with learned projections, over (time, batch, features) unless `batch_first`."""

    _never_called = ("merge_masks",)
    bias_k = bias_v = None  # overrides read these, although there is no add_bias_kv

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise AssertionError(f"MultiheadAttention: {num_heads} heads do not divide {embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        joined = self._qkv_same_embed_dim
        shapes = {"in": (3 * embed_dim, embed_dim), "q": (embed_dim, embed_dim)}
        shapes.update(k=(embed_dim, self.kdim), v=(embed_dim, self.vdim))
        for part, shape in shapes.items():
            self.register_parameter(f"{part}_proj_weight", None)
            if joined == (part == "in"):
                weight = init.xavier_uniform_(empty(shape, dtype=dtype, device=device))
                setattr(self, f"{part}_proj_weight", Parameter(weight))
        biases = Parameter(zeros(3 * embed_dim, dtype=dtype)) if bias else None
        self.register_parameter("in_proj_bias", biases)
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)
        if overrides(self, MultiheadAttention, "_reset_parameters"):  # ours would only draw again
            call_from_constructor(self, MultiheadAttention, "_reset_parameters")

    @functools.cached_property
    def _qkv_same_embed_dim(self) -> bool:
        return self.kdim == self.vdim == self.embed_dim

    def _reset_parameters(self) -> None:
        apart = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        for weight in (self.in_proj_weight,) if self._qkv_same_embed_dim else apart:
            init.xavier_uniform_(weight)
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights. Bool masks are True where it may not look."""
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            shapes = ", ".join(str(tuple(each.shape)) for each in (query, key, value))
            raise AssertionError(f"MultiheadAttention: expected 3 dims or 2, got shapes {shapes}")
        batched = query.ndim == 3
        q, k, v = (self._heads(each, batched) for each in self._project(query, key, value))
        mask = self._mask(attn_mask, key_padding_mask, q, k.shape[2])
        is_causal = attn_mask is None and is_causal
        order = (2, 0, 1, 3) if batched and not self.batch_first else (0, 2, 1, 3)
        if not need_weights:
            mixed = attend(q, k, v, mask, self.dropout if self.training else 0.0, is_causal)
            return self.out_proj(mixed.permute(order).reshape(query.shape)), None
        weights = F.dropout(attention_weights(q, k, mask, is_causal), self.dropout, self.training)
        output = self.out_proj((weights @ v).permute(order).reshape(query.shape))
        weights = weights.mean(1, dtype=weights.dtype) if average_attn_weights else weights
        return output, weights if batched else weights.squeeze(0)

    def _project(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if weight is not None and inputs[0] is inputs[1] is inputs[2]:
            return F.linear(inputs[0], weight, bias).chunk(3, -1)
        apart = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = apart if weight is None else weight.chunk(3)
        return tuple(map(F.linear, inputs, weights, [None] * 3 if bias is None else bias.chunk(3)))

    def _heads(self, x: Tensor, batched: bool) -> Tensor:
        """As (batch, head, time, features)."""
        x = (x if self.batch_first else x.transpose(0, 1)) if batched else x.unsqueeze(0)
        return x.unflatten(2, (self.num_heads, self.head_dim)).transpose(1, 2)

    @staticmethod
    def _mask(pairs: Tensor | None, padding: Tensor | None, q: Tensor, keys: int) -> Tensor | None:
        batch, heads, queries, _ = q.shape
        total = None
        for name, mask, shapes in (
            (
                "attn_mask",
                pairs,
                {(queries, keys): (1, 1), (batch * heads, queries, keys): (batch, heads)},
            ),
            ("key_padding_mask", padding, {(batch, keys): (batch, 1), (keys,): (1, 1)}),
        ):
            if mask is None:
                continue
            if mask.shape not in shapes:
                raise RuntimeError(
                    f"MultiheadAttention: {name} has shape {tuple(mask.shape)}, not one of "
                    f"{list(shapes)}"
                )
            bias = mask.to(q.dtype) if mask.is_floating_point() else as_bias(mask.bool(), q.dtype)
            bias = bias.reshape(*shapes[mask.shape], -1, keys)
            total = bias if total is None else total + bias
        return total
