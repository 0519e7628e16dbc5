"""Tables of vectors that are looked up by index."""

from __future__ import annotations

from tinydnn._core import dtype as DType
from tinydnn._ops.creation import empty
from tinydnn._ops.embedding import padding_row
from tinydnn._tensor import Tensor
from tinydnn._types import Device
from tinydnn.nn import functional as F
from tinydnn.nn import init
from tinydnn.nn.modules.module import Module
from tinydnn.nn.parameter import Parameter

__all__ = ["Embedding"]


class Embedding(Module):
    """A vector for each index. With `sparse`, a step touches only the rows that were looked up.

    The row at `padding_idx` starts as zeros and gets no gradient.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        device: Device = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.sparse = num_embeddings, embedding_dim, sparse
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        self.weight = Parameter(empty(num_embeddings, embedding_dim, dtype=dtype, device=device))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the vectors from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx, sparse=self.sparse)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return (
            f"{self.num_embeddings}, {self.embedding_dim}{padding}" + ", sparse=True" * self.sparse
        )
