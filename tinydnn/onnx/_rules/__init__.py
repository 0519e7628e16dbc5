"""How each op is written in ONNX. Importing a module fills the tables."""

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

__all__ = [
    "DECOMPOSITIONS", "RULES", "Rule", "activations", "arithmetic", "convolution", "creation",
    "indexing", "normalization", "pooling", "products", "recurrent", "reductions", "resizing",
    "shapes", "writes",
]  # fmt: skip
