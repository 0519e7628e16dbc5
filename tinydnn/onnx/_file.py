"""The graph as ONNX's protocol buffers."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

from onnx import checker, helper, numpy_helper, printer

from tinydnn.onnx._graph import (
    FLOAT64,
    INT64,
    Graph,
    Node,
    Value,
    cast,
    check_bytes,
    each,
    element_type,
    integers,
    node,
)  # fmt: skip
from tinydnn.onnx._sizes import Guard, Symbol
from tinydnn.version import __version__

Output = tuple[str, Value, dict[int, str]]  # with the names that the user gave to its axes
_TESTS = {"==": "Equal", "<": "Less", "<=": "LessOrEqual"}


def model_of(graph: Graph, inputs: Sequence[Value], outputs: Sequence[Output]) -> Any:
    names = {value: value.name for value in inputs}
    checks = [_checked(text, guard) for text, guard in graph.sizes.guards.items()]
    for name, value, _ in outputs:
        names[_delivered(value, checks, name, names)] = name
    needed = _needed(list(graph.nodes.values()), set(names))
    constants = {x: None for step in needed for x in step.inputs if x and x.data is not None}
    check_bytes(sum(value.data.nbytes for value in constants if value.data is not None))
    taken, counts = set(names.values()), Counter[str]()
    wanted = [(x, x.name or "constant") for x in constants]
    for value, stem in wanted + [(x, step.op) for step in needed for x in step.outputs]:
        if value not in names:
            name = stem
            while name in taken:
                counts[stem] += 1
                name = f"{stem}_{counts[stem]}"
            taken.add(names.setdefault(value, name))
    body = helper.make_graph(
        [_written(step, names) for step in needed],
        "main",
        [_declared(value.name, value, {}) for value in inputs],
        [_declared(*output) for output in outputs],
        [numpy_helper.from_array(value.data, names[value]) for value in constants],
    )
    opsets = [helper.make_opsetid("", graph.opset)]
    return helper.make_model(
        body,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="tinydnn",
        producer_version=__version__,
    )


def _checked(text: str, guard: Guard) -> Value:
    """1, or an index out of range in a node that is named after the guard: ONNX has no assert."""
    left, test, right, (file, number), _ = guard
    if test in (">", ">="):
        left, test, right = right, test.replace(">", "<"), left
    kind = INT64 if isinstance(left, int) and isinstance(right, int) else FLOAT64
    found = each(_TESTS.get(test, "Equal"), cast(left, kind), right)
    broken = cast(found if test == "!=" else each("Not", found), INT64)
    name = f"the model needs {text} ({os.path.basename(file)}:{number})"
    return node("Gather", integers([1]), broken, shape=(), name=name)


def _delivered(value: Value, checks: Sequence[Value], name: str, names: dict[Value, str]) -> Value:
    """A node's output that has no other name, and that no engine can compute without the checks."""
    if checks:
        shape = node("Shape", value, shape=(value.rank,), kind=INT64)
        for check in checks:
            shape = shape * check
        value = node("Reshape", value, shape, allowzero=1)
    if value in names or value.data is not None:
        value = node("Identity", value, name=f"copy for {name}")
    return value


def _needed(nodes: Sequence[Node], wanted: set[Value | None]) -> list[Node]:
    kept = []
    for step in reversed(nodes):
        if not wanted.isdisjoint(step.outputs):
            wanted.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def _written(step: Node, names: dict[Value, str]) -> Any:
    inputs, outputs = ([names[x] if x else "" for x in xs] for xs in (step.inputs, step.outputs))
    return helper.make_node(step.op, inputs, outputs, step.name or outputs[0], **step.attributes)


def _declared(name: str, value: Value, labels: dict[int, str]) -> Any:
    shape = [
        labels.get(axis, str(size)) if isinstance(size, Symbol) else size
        for axis, size in enumerate(value.shape)
    ]
    return helper.make_tensor_value_info(name, element_type(value.kind), shape)


def check(model: Any) -> None:
    checker.check_model(model, full_check=True)


def described(model: Any) -> str:
    """The inputs, the outputs and the nodes, without the weights."""
    graph = model.graph
    return str(printer.to_text(helper.make_graph(graph.node, "main", graph.input, graph.output)))
