"""The transformer's encoder and decoder."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar

from tinydnn import _core
from tinydnn._autograd.capturing import capturing
from tinydnn._core import dtype as DType
from tinydnn._ops.attention import as_bias
from tinydnn._ops.creation import full
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn import init
from tinydnn.nn._overrides import call_from_constructor, needs_positions, overrides
from tinydnn.nn.modules.attention import MultiheadAttention
from tinydnn.nn.modules.container import ModuleList
from tinydnn.nn.modules.dropout import Dropout
from tinydnn.nn.modules.linear import Linear
from tinydnn.nn.modules.module import Module
from tinydnn.nn.modules.normalization import LayerNorm

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_Block = Callable[[Tensor], Tensor]


class _Layer(Module):
    """Attention blocks and then a feed-forward one, each with a dropout, residual and norm."""

    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(
                f"{type(self).__name__}: activation must be 'relu', 'gelu' or a function, got "
                f"{activation!r}"
            )
        for name in self._attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
            )
            self.add_module(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, dtype=dtype)
        blocks = range(1, len(self._attentions) + 2)
        for n in blocks:
            self.add_module(f"norm{n}", LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))
        for n in blocks:
            self.add_module(f"dropout{n}", Dropout(dropout))
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Tensor:
        result: Tensor = self.dropout1(
            _attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal)
        )
        return result

    def _ff_block(self, x: Tensor) -> Tensor:
        drop = self.dropout2 if len(self._attentions) == 1 else self.dropout3
        result: Tensor = drop(self.linear2(self.dropout(self.activation(self.linear1(x)))))
        return result


def _renames_masks(attention: Module | None) -> bool:
    """Whether it cannot take PyTorch's keywords. It then gets masks by position, unconverted."""
    names = ("key_padding_mask", "need_weights", "attn_mask", "is_causal")
    return isinstance(attention, Module) and needs_positions(attention.forward, 3, *names)


def _call(module: Module, *inputs: Tensor, **masks: Any) -> Tensor:
    """Pass `masks` by keyword as PyTorch does, or in order if the module has other names."""
    if needs_positions(module.forward, len(inputs), *masks):
        inputs, masks = (*inputs, *masks.values()), {}
    result: Tensor = module(*inputs, **masks)
    return result


def _attend(
    attention: Module,
    x: Tensor,
    source: Tensor,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool,
) -> Tensor:
    if _renames_masks(attention):
        first: Tensor = attention(x, source, source, padding, False, mask, is_causal=is_causal)[0]
        return first
    result: Tensor = attention(
        x,
        source,
        source,
        attn_mask=mask,
        key_padding_mask=padding,
        need_weights=False,
        is_causal=is_causal,
    )[0]
    return result


def _additive(mask: Tensor | None, like: Tensor) -> Tensor | None:
    """The form in which PyTorch's encoder hands a mask to its layers, and they to their blocks."""
    return mask if mask is None or mask.is_floating_point() else as_bias(mask.bool(), like.dtype)


def _may_trust_the_hint(layer: Module) -> bool:
    """Whether code of the user's gets `is_causal`. It may then ignore the mask."""
    return (
        type(layer) not in (TransformerEncoderLayer, TransformerDecoderLayer)
        or type(layer.self_attn) is not MultiheadAttention
        or overrides(layer, _Layer, "_sa_block")
        or "forward" in vars(layer)
        or "forward" in vars(layer.self_attn)
    )


def _causal_hint(given: bool | None, mask: Tensor | None, layers: ModuleList) -> Any:
    """As in PyTorch, None means to see whether `mask` is the causal one."""
    if given is not None or mask is None or not any(map(_may_trust_the_hint, layers)):
        return bool(given)
    if mask.ndim != 2 or mask.shape[0] != mask.shape[1]:
        return False
    hidden = -math.inf if mask.is_floating_point() else 1
    found = (mask == full(mask.shape, hidden, dtype=mask.dtype).triu(1)).all()
    return _as_hint(found)


def _as_hint(found: Tensor) -> Any:
    """Reading a value stops capture and fusion, so it is left to the layers that use the hint."""
    return found if capturing.notes or _core.is_deferring() else bool(found)


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward network, each with a residual and a layer norm."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        x, masks = src, (src_mask, src_key_padding_mask)
        if not _renames_masks(self.self_attn):
            masks = _additive(src_mask, src), _additive(src_key_padding_mask, src)
        if self.norm_first:
            x = x + self._sa_block(self.norm1(x), *masks, is_causal=is_causal)
            return x + self._ff_block(self.norm2(x))
        x = self.norm1(x + self._sa_block(x, *masks, is_causal=is_causal))
        result: Tensor = self.norm2(x + self._ff_block(x))
        return result


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to `memory`, the encoder's output."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x, own = tgt, (tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        cross = (memory, memory_mask, memory_key_padding_mask, memory_is_causal)
        if self.norm_first:
            x = x + self._sa_block(self.norm1(x), *own)
            x = x + self._mha_block(self.norm2(x), *cross)
            return x + self._ff_block(self.norm3(x))
        x = self.norm1(x + self._sa_block(x, *own))
        x = self.norm2(x + self._mha_block(x, *cross))
        result: Tensor = self.norm3(x + self._ff_block(x))
        return result

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Tensor:
        result: Tensor = self.dropout2(
            _attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal)
        )
        return result


class TransformerEncoder(Module):
    """Copies of an encoder layer, one after another, and then `norm` if there is one."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        bias, padding = _additive(mask, src), _additive(src_key_padding_mask, src)
        hint = _causal_hint(is_causal, bias, self.layers)
        for layer in self.layers:
            if needs_positions(layer.forward, 1, "src_mask", "src_key_padding_mask", "is_causal"):
                src = layer(src, mask, src_key_padding_mask, bool(is_causal))
            elif _renames_masks(layer._modules.get("self_attn")):
                src = layer(
                    src, src_mask=mask, is_causal=hint, src_key_padding_mask=src_key_padding_mask
                )
            else:
                src = layer(src, src_mask=bias, is_causal=hint, src_key_padding_mask=padding)
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module):
    """Copies of a decoder layer, one after another, and then `norm` if there is one."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(decoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        hint = _causal_hint(tgt_is_causal, tgt_mask, self.layers)
        for layer in self.layers:
            tgt = _call(
                layer,
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=hint,
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder and a decoder, each ending in a layer norm."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        encoding, decoding = (
            kind(
                d_model,
                nhead,
                dim_feedforward,
                dropout,
                activation,
                layer_norm_eps,
                batch_first,
                norm_first,
                bias,
                device,
                dtype,
            )
            for kind in (TransformerEncoderLayer, TransformerDecoderLayer)
        )
        norms = [LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype) for _ in range(2)]
        self.encoder: Module = TransformerEncoder(encoding, num_encoder_layers, norms[0])
        self.decoder: Module = TransformerDecoder(decoding, num_decoder_layers, norms[1])
        for name, custom in (("encoder", custom_encoder), ("decoder", custom_decoder)):
            if custom is not None:
                setattr(self, name, custom)
        call_from_constructor(self, Transformer, "_reset_parameters")

    def _reset_parameters(self) -> None:
        for matrix in (each for each in self.parameters() if each.ndim > 1):
            init.xavier_uniform_(matrix)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = _call(
            self.encoder,
            src,
            mask=src_mask,
            src_key_padding_mask=src_key_padding_mask,
            is_causal=src_is_causal,
        )
        return _call(
            self.decoder,
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Device = None, dtype: DType | None = None
    ) -> Tensor:
        """The mask that hides later positions: minus infinity above the diagonal, else 0."""
        return full((sz, sz), -math.inf, dtype=dtype, device=device).triu(1)
