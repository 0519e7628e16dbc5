"""The names that ops use to put themselves on the tape, which lives in csrc/autograd.

An op calls its kernel and then ``record``, with a branch for each input: the input, its gradient
rule, and whatever else the rule needs.

    def mul(input, other):
        return record("mul", _core.mul(input, other), (input, mul, other), (other, mul, input))
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinydnn._core import (
    Node,
    Result,
    mark_as_views,
    node_of,
    record,
    record_custom,
    record_multi,
    record_view,
    wrap,
)

# Tensor's methods are the ops, so the ops cannot import it. For isinstance its base class will do.
if TYPE_CHECKING:
    from tinydnn._tensor import Tensor
else:
    from tinydnn._core import TensorBase as Tensor

__all__ = [
    "RESULT", "Node", "Result", "Tensor", "mark_as_views", "node_of", "record", "record_custom",
    "record_multi", "record_view", "wrap",
]  # fmt: skip

# Among the values that an op saves, this stands for its own result.
RESULT = Result(0)
