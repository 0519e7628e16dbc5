"""The graph that an export builds, and the values that flow through it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinydnn._autograd.caller import Line
from tinydnn.onnx._refusal import refuse, refuse_op, refuse_read, running
from tinydnn.onnx._sizes import Atom, Int, Real, Sizes, Symbol, larger, least, same

_Operator = Callable[["Value", Any], "Value"]
Shape = tuple[Int, ...]
Kind = np.dtype[Any]
BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(
    np.dtype, ("bool", "int32", "int64", "float32", "float64")
)
MOST_BYTES = 2**31 - 2**24  # what a protocol buffer can hold, less room for the nodes


class Node(NamedTuple):
    op: str
    inputs: tuple[Value | None, ...]
    attributes: dict[str, Any]
    outputs: tuple[Value, ...]
    name: str


class Graph:
    def __init__(self, opset: int) -> None:
        self.opset, self.sizes = opset, Sizes()
        self.run = self.draws = 0  # which call of the model this is, and its random nodes so far
        self.measured: dict[Value, Symbol] = {}
        self.nodes: dict[object, Node] = {}  # each under what it computes, so none is repeated
        self.constants: dict[object, Value] = {}
        self.squeezed: dict[str, Line] = {}  # dynamic sizes that squeeze was asked to drop


def graph() -> Graph:
    assert running.graph
    return running.graph


def _operator(op: str) -> tuple[_Operator, _Operator]:
    return (lambda self, other: each(op, self, other)), (lambda self, other: each(op, other, self))


class Value:
    """A tensor in the file: an input, a constant with its `data`, or a node's output."""

    def __init__(
        self, shape: Sequence[Int], kind: Kind, data: NDArray[Any] | None = None, name: str = ""
    ) -> None:
        self.shape, self.kind, self.data, self.name = tuple(shape), kind, data, name
        self.rank = len(self.shape)
        self.is_data = False  # whether it depends on more than the inputs' sizes
        self.is_masked = False  # whether -inf went into it
        self.example: Any = None  # of a single integer

    __add__, __radd__ = _operator("Add")
    __sub__, __rsub__ = _operator("Sub")
    __mul__, __rmul__ = _operator("Mul")
    __truediv__, __rtruediv__ = _operator("Div")
    __lt__, __gt__ = _operator("Less")
    __le__, __ge__ = _operator("LessOrEqual")
    __array_ufunc__ = None

    def __neg__(self) -> Value:
        return each("Neg", self)

    def __index__(self) -> int:
        return refuse_read() if self.data is None else int(self.data.item())

    def __float__(self) -> float:
        return refuse_read() if self.data is None else float(self.data.item())


class Packed(Value):
    """A part of a PackedSequence. The file keeps the padded batch, which ONNX's layers take."""

    def __init__(self, padded: Value, lengths: Value, longest: Int) -> None:
        super().__init__((), padded.kind)
        self.padded, self.lengths, self.longest = padded, lengths, longest


def check_bytes(count: int) -> None:
    if count > MOST_BYTES:
        refuse(f"the weights take {count / 2**30:.1f} GiB, more than the 2 GiB that a file holds")


def constant(data: Any, name: str = "") -> Value:
    """It takes a copy, since the model may go on to change the original."""
    data = np.asarray(data)
    check_bytes(data.nbytes)
    key, known = (name, data.dtype, data.shape, data.tobytes()), graph().constants
    if key not in known:
        copy = np.frombuffer(key[-1], data.dtype).reshape(data.shape)
        known[key] = Value(data.shape, data.dtype, copy, name)
        known[key].is_masked = data.dtype.kind == "f" and bool(np.isneginf(copy).any())
    return known[key]


def nodes(
    op: str, inputs: Sequence[Any], outputs: Sequence[Value], name: str = "", **attributes: Any
) -> tuple[Value, ...]:
    """Add a node. Among its inputs, an integer or a list of them stands for an int64 tensor."""
    given = [x if x is None or isinstance(x, Value) else integers(x) for x in inputs]
    while given and given[-1] is None:
        given.pop()
    known = graph().nodes
    key: object = op, tuple(given), repr(attributes), len(outputs), name
    if is_random := op.startswith(("Random", "Dropout")):
        graph().draws += 1
        key = key, graph().draws
    if key not in known:
        _check(op, given)
        sources = [x for x in given if x and op != "Shape"]
        for output in outputs:
            output.is_data = is_random or any(x.is_data for x in sources)
            output.is_masked = any(x.is_masked for x in sources)
        known[key] = Node(op, tuple(given), attributes, tuple(outputs), name)
    return known[key].outputs


def node(
    op: str, *inputs: Any, shape: Sequence[Int] | None = None, kind: Kind | None = None, **rest: Any
) -> Value:
    """``nodes`` for one output, which by default is like the first input."""
    shape, kind = inputs[0].shape if shape is None else shape, kind or inputs[0].kind
    return nodes(op, inputs, [Value(shape, kind)], **rest)[0]


def _check(op: str, inputs: Sequence[Value | None]) -> None:
    allowed = _input_types(op, graph().opset)
    if allowed is None:
        refuse_op(f"at opset_version {graph().opset}")
    for value, types in zip(inputs, allowed, strict=False):
        if isinstance(value, Packed):
            refuse_op("of a packed sequence's data")
        if value is not None and value.kind.name not in types:
            refuse_op(f"of a {value.kind} tensor")


@functools.cache
def _input_types(op: str, opset: int) -> list[set[str]] | None:
    from onnx import defs

    try:
        inputs = defs.get_schema(op, opset).inputs
    except defs.SchemaError:
        return None
    renamed = {"float": "float32", "double": "float64"}
    names = [[text.removeprefix("tensor(")[:-1] for text in each.types] for each in inputs]
    return [{renamed.get(name, name) for name in each} for each in names]


def element_type(kind: Kind) -> int:
    from onnx import helper

    return int(helper.np_dtype_to_tensor_dtype(kind))


def cast(x: Any, kind: Kind) -> Value:
    """A value or a number, as a value of this dtype."""
    if isinstance(x, Symbol):
        x = _computed(x)
    elif isinstance(x, Real):
        x = each(x.op, *(cast(operand, FLOAT64) for operand in x.operands))
    if isinstance(x, Value) and x.kind == kind:
        return x
    if isinstance(x, Value) and x.data is None:
        return node("Cast", x, kind=kind, to=element_type(kind))
    with np.errstate(all="ignore"):
        return constant(np.asarray(x.data if isinstance(x, Value) else x).astype(kind))


def widened(x: Value) -> Value:
    """Engines compute little on bool and on integers of fewer than 32 bits."""
    return cast(x, INT32) if x.kind.kind != "f" and x.kind.itemsize < 4 else x


def broadcast(*shapes: Shape) -> Shape:
    result: list[Int] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            known = [x for x in (result[axis], size) if not same(x, 1)] or [1]
            fixed = [x for x in known if not isinstance(x, Symbol)]
            result[axis] = fixed[0] if fixed else functools.reduce(larger, known)
    return tuple(result)


_LOGIC = ("And", "Or", "Xor", "Not")
_TESTS = ("Equal", "Less", "LessOrEqual", "IsNaN", "IsInf")


def each(op: str, *operands: Any, **attributes: Any) -> Value:
    """An elementwise op. Numbers take the dtype of the first value."""
    kind = next(x.kind for x in operands if isinstance(x, Value))
    values = [cast(x, kind) if op in _LOGIC else widened(cast(x, kind)) for x in operands]
    shape = broadcast(*(x.shape for x in values))
    if op in _TESTS:
        return node(op, *values, shape=shape, kind=BOOL, **attributes)
    return cast(node(op, *values, shape=shape, **attributes), kind)


def floor_divide(a: Value, b: Any) -> Value:
    """For integers, which ONNX's Div rounds towards zero."""
    return each("Div", a - each("Mod", a, b), b)


def integers(sizes: Any) -> Value:
    """One size as an int64 scalar, or several as a vector."""
    if not isinstance(sizes, (tuple, list, range)):
        return cast(sizes, INT64)
    if not any(isinstance(x, (Symbol, Value)) for x in sizes):
        return constant(np.array(sizes, INT64))
    parts = [
        node("Unsqueeze", cast(x, INT64), [0], shape=(1,))
        if isinstance(x, (Symbol, Value))
        else [x]
        for x in sizes
    ]
    return node("Concat", *parts, shape=(len(parts),), kind=INT64, axis=0)


def measured(value: Value, example: int, bound: float = -math.inf) -> Symbol:
    """An integer that the file computes from its inputs' values, as a size."""
    known = graph().measured
    if value not in known:
        atom = Atom("value", (value,), example, bound)
        known[value] = graph().sizes.symbol(f"computed_{len(known)}", atom)
    return known[value]


def _computed(size: Symbol) -> Value:
    terms = []
    for atoms, factor in size.terms.items():
        factors = [_atom(size.sizes.atoms[text]) for text in atoms]
        factors += [integers(factor)] * (factor != 1 or not atoms)
        terms.append(functools.reduce(Value.__mul__, factors))
    total: Value = functools.reduce(Value.__add__, terms)
    return total


def _atom(atom: Atom) -> Value:
    a, b = atom.operands[0], atom.operands[-1]
    if atom.op == "axis":
        return node("Gather", node("Shape", a, shape=(a.rank,), kind=INT64), b, shape=())
    if atom.op == "value":
        return integers(a)
    if atom.op == "//":
        # Not for a constant: ONNX Runtime turns 1 / a * b into b / a, even for integers.
        is_plain = isinstance(a, Symbol) and least(a) >= 0 and least(b) > 0
        return each("Div", integers(a), b) if is_plain else floor_divide(integers(a), b)
    if atom.op in ("Mod", "Min", "Max"):
        return each(atom.op, integers(a), b)
    return cast(each(atom.op, cast(a, FLOAT64)), INT64)
