"""Attention with learned projections."""

from __future__ import annotations

import functools

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import empty, zeros
from tinydnn._ops.multihead import attended, merged_mask, projected_heads, with_extra_keys
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import init
from tinydnn.nn._overrides import call_from_constructor, overrides
from tinydnn.nn.modules.linear import Linear
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Attention with learned projections, over (time, batch, features) unless `batch_first`."""

    _never_called = ("merge_masks",)
    bias_k: Parameter | None = None
    bias_v: Parameter | None = None
    add_zero_attn = False

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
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
        self.add_zero_attn = add_zero_attn
        for name in ("bias_k", "bias_v") if add_bias_kv else ():
            setattr(self, name, Parameter(init.xavier_normal_(empty(1, 1, embed_dim, dtype=dtype))))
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
        for bias in (self.bias_k, self.bias_v):
            if bias is not None:
                init.xavier_normal_(bias)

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
        weight = self.in_proj_weight
        if weight is None:
            weight = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        heads, batch_first = self.num_heads, self.batch_first
        q, k, v = projected_heads(
            (query, key, value), weight, self.in_proj_bias, heads, batch_first
        )
        mask = merged_mask(attn_mask, key_padding_mask, q, k.shape[2])
        if self.bias_k is not None or self.add_zero_attn:
            k, v, mask = with_extra_keys(k, v, mask, self.bias_k, self.bias_v, self.add_zero_attn)
        p, is_causal = self.dropout if self.training else 0.0, attn_mask is None and is_causal
        settings = (batch_first, p, is_causal, need_weights, average_attn_weights)
        mixed, weights = attended((q, k, v, mask), query.shape, *settings)
        return self.out_proj(mixed), weights
