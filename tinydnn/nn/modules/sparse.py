"""Tables of vectors that are looked up by index."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import empty
from tinydnn._ops.embedding import padding_row
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn import init
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]

_Self = TypeVar("_Self", bound="_Table")


class _Table(Module):
    max_norm: float | None = None  # older pickles lack these
    norm_type, scale_grad_by_freq = 2.0, False

    def _create(
        self,
        shape: tuple[int, int],
        given: Tensor | None,
        padding_idx: int | None,
        device: Device,
        dtype: DType | None,
    ) -> None:
        weight = empty(shape, dtype=dtype, device=device) if given is None else given
        if weight.shape != shape:
            raise AssertionError(
                f"{type(self).__name__}: _weight has shape {tuple(weight.shape)}, not {shape}"
            )
        self.num_embeddings, self.embedding_dim = weight.shape
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, len(weight))
        self.weight = Parameter(weight)
        if given is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls: type[_Self], embeddings: Tensor, freeze: bool = True, *args: Any, **settings: Any
    ) -> _Self:
        """A table that shares the given vectors, and trains them only if `freeze` is off."""
        if embeddings.ndim != 2:
            raise ValueError(f"from_pretrained: expected a matrix, got {tuple(embeddings.shape)}")
        make: Callable[..., _Self] = cls
        table = make(len(embeddings), 0, *args, **settings)
        table.weight, table.embedding_dim = Parameter(embeddings, not freeze), embeddings.shape[1]
        return table

    def reset_parameters(self) -> None:
        """Draw the vectors from the standard normal distribution."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def extra_repr(self) -> str:
        parts = [str(self.num_embeddings), str(self.embedding_dim)]
        parts += [f"padding_idx={self.padding_idx}"] * (self.padding_idx is not None)
        return ", ".join(parts + ["sparse=True"] * self.sparse)


class Embedding(_Table):
    """A vector for each index. With `sparse`, a step touches only the rows that were looked up.

    The row at `padding_idx` starts as zeros and gets no gradient. A row that is longer than
    `max_norm` is shortened when it is looked up.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._create((num_embeddings, embedding_dim), _weight, padding_idx, device, dtype)
        self.weight.requires_grad_(not _freeze)

    def forward(self, input: Tensor) -> Tensor:
        settings = (self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)
        return F.embedding(input, self.weight, *settings, self.sparse)


class EmbeddingBag(_Table):
    """The sum, mean or maximum of the vectors for each bag of indices."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._create((num_embeddings, embedding_dim), _weight, padding_idx, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            mode=self.mode,
            sparse=self.sparse,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )
