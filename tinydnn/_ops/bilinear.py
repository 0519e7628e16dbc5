"""The bilinear form of two batches of vectors."""

from __future__ import annotations

from tinydnn._autograd.replay import replayed
from tinydnn._autograd.tape import Tensor
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.linalg import linear


@replayed
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``x1 @ weight[k] @ x2 + bias[k]`` for each output k, over the last dim."""
    a, b, w = (unwrap("bilinear", each).shape for each in (input1, input2, weight))
    if len(w) != 3 or a[:-1] != b[:-1] or a[-1:] + b[-1:] != w[1:]:
        raise RuntimeError(f"bilinear: inputs of shapes {a} and {b} do not fit a weight of {w}")
    halfway = linear(input2, weight.flatten(0, 1)).unflatten(-1, w[:2])
    result = (halfway @ input1.unsqueeze(-1)).squeeze(-1)
    return result if bias is None else result + bias.to(result.dtype)
