"""How each op is written in ONNX. Importing a module fills the tables."""

from tinydnn._autograd import backward
from tinydnn.onnx._refusal import refuse
from tinydnn.onnx._rules import (
    activations,
    arithmetic,
    convolution,
    creation,
    indexing,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    resizing,
    shapes,
    writes,
)  # fmt: skip
from tinydnn.onnx._rules.table import DECOMPOSITIONS, RULES, Rule

for _op in (backward.grad, backward.backward):
    DECOMPOSITIONS[_op] = lambda *_, **__: refuse("gradients cannot be exported to ONNX")

__all__ = [
    "DECOMPOSITIONS", "RULES", "Rule", "activations", "arithmetic", "convolution", "creation",
    "indexing", "normalization", "pooling", "products", "recurrent", "reductions", "resizing",
    "shapes", "writes",
]  # fmt: skip
