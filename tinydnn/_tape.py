"""The tape: the nodes that ops leave behind, so that backward can retrace them.

A tensor requires gradients exactly when it has a node. Nodes hold arrays and earlier nodes but no
tensors, so a graph has no cycles and is freed as soon as its last tensor is.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinydnn import _tensor
from tinydnn._grad_mode import mode

if TYPE_CHECKING:
    import weakref

    from tinydnn._core import Array, dtype
    from tinydnn._hooks import Hooks
    from tinydnn._tensor import Tensor

# A tensor's array, its version and its node; or any other value, with no version.
Saved = tuple[Any, int | None, Any]
# The gradients that a node hands on, each with the node that it is for.
Flow = Iterable[tuple["Node", Any]]
JointRule = Callable[..., Sequence["Tensor | None"]]

_FREED: Saved = (None, -1, None)
_new = object.__new__
# Counts down, so that a heap yields each node before the older ones that it was computed from.
next_order = itertools.count(0, -1).__next__


class Result:
    """Stands, among the values that an op saves, for one of its own results."""

    def __init__(self, index: int) -> None:
        self.index = index


RESULT = Result(0)


class Node:
    """A place where a gradient arrives. A plain Node is a leaf: it passes nothing on."""

    __slots__ = ("_dtype", "_hooks", "_name", "_order", "_shape", "_sink")

    def __init__(self, name: str, shape: tuple[int, ...], dtype: dtype) -> None:
        self._name, self._shape, self._dtype = name, shape, dtype
        self._order = next_order()
        self._hooks: Hooks | None = None
        self._sink: weakref.ref[Tensor] | None = None  # the tensor whose .grad it fills

    def name(self) -> str:
        """The name that PyTorch would give it, such as ``MulBackward``."""
        return self._name.title().replace("_", "").replace(" ", "") + "Backward"

    @property
    def next_functions(self) -> tuple[tuple[Node, int], ...]:
        """The nodes of the inputs that require gradients."""
        return tuple((node, 0) for node in self._inputs())

    def __repr__(self) -> str:
        return f"<{self.name()}>"

    def _repr_svg_(self) -> str:
        from tinydnn._drawing import Drawing  # which needs this module

        return Drawing(self, {})._repr_svg_()

    def _inputs(self) -> list[Node]:
        return []

    def _saved(self) -> list[list[Saved]]:
        return []

    def _backward(self, grad: Any, wanted: Container[Node] | None, retain: bool) -> Flow:
        return []

    def _result_node(self, index: int) -> Node:
        return self

    def _unpack(self, saved: list[Saved], retain: bool) -> list[Any]:
        values, held = [], False
        for value, version, node in saved:
            if version is not None:
                if value is None or value.version != version:
                    raise RuntimeError(self._why_unusable(value))
                value, held = wrap(value), True
                value._node = self._result_node(node.index) if type(node) is Result else node
            values.append(value)
        if held and not retain:
            saved[:] = (_FREED,)
        return values

    def _why_unusable(self, array: Array | None) -> str:
        if array is None:
            return (
                f"{self._name}: trying to backward through the graph a second time, but its saved "
                "tensors were freed; pass retain_graph=True the first time"
            )
        return (
            f"{self._name}: a tensor of shape {array.shape} that its gradient needs has been "
            "modified by an inplace operation; clone() it before changing it"
        )


class Op(Node):
    """An op with one result and a rule for each input."""

    __slots__ = ("_edges",)
    _edges: list[tuple[Node, Callable[..., Tensor] | None, list[Saved]]]

    def _inputs(self) -> list[Node]:
        return [node for node, _, _ in self._edges]

    def _saved(self) -> list[list[Saved]]:
        return [saved for _, _, saved in self._edges]

    def _backward(self, grad: Any, wanted: Container[Node] | None, retain: bool) -> Flow:
        # One at a time, so that a broadcast gradient shrinks before the next one is allocated.
        for node, rule, saved in self._edges:
            if wanted is None or node in wanted:
                yield node, rule(grad, *self._unpack(saved, retain)) if rule else grad


class Joint(Node):
    """An op with any number of results, and one rule for all of its inputs."""

    __slots__ = ("_results", "_rule", "_sources", "_values")
    _results: list[tuple[tuple[int, ...], dtype]]
    _rule: JointRule
    _sources: list[Node | None]
    _values: list[Saved]

    def _inputs(self) -> list[Node]:
        return [node for node in self._sources if node]

    def _saved(self) -> list[list[Saved]]:
        return [self._values]

    def _result_node(self, index: int) -> Node:
        node = Part(self._name, *self._results[index])
        node._joint, node._index = self, index
        return node

    def _backward(self, grad: Any, wanted: Container[Node] | None, retain: bool) -> Flow:
        grads: list[Tensor | None] = [None] * len(self._results)
        for index, part in grad:
            grads[index] = part if grads[index] is None else grads[index] + part
        needs = [bool(node) and (wanted is None or node in wanted) for node in self._sources]
        results = self._rule(grads, needs, *self._unpack(self._values, retain))
        return [
            (node, result)
            for node, need, result in zip(self._sources, needs, results, strict=True)
            if node and need and result is not None
        ]


class Part(Node):
    """One result of a Joint, to which it passes its gradient as ``[(index, gradient)]``."""

    __slots__ = ("_index", "_joint")
    _index: int
    _joint: Joint

    def _inputs(self) -> list[Node]:
        return [self._joint]

    def _backward(self, grad: Any, wanted: Container[Node] | None, retain: bool) -> Flow:
        return [(self._joint, [(self._index, grad)])] if not wanted or self._joint in wanted else []


def wrap(array: Array) -> Tensor:
    """A tensor that is not on the tape."""
    tensor = _new(_tensor.Tensor)
    tensor._array = array
    tensor._node = tensor._view = tensor._grad = None
    return tensor


def node_of(value: object) -> Node | None:
    """The node of a tensor, which for a view follows writes to its base. None for other values."""
    if not isinstance(value, _tensor.Tensor):
        return None
    return value._node if value._view is None else value._view.node_of(value)


def _pack(values: Sequence[Any], results: Sequence[Array]) -> list[Saved]:
    saved: list[Saved] = []
    for value in values:
        if isinstance(value, _tensor.Tensor):
            saved.append((value._array, value._array.version, node_of(value)))
        elif type(value) is Result:
            saved.append((results[value.index], results[value.index].version, value))
        else:
            saved.append((value.copy() if isinstance(value, np.ndarray) else value, None, None))
    return saved


def record(name: str, array: Array, *branches: tuple[Any, ...]) -> Tensor:
    """Wrap an op's result, and put the op on the tape if an input requires gradients.

    Each branch is ``(input, rule, *saved)``, and ``rule(grad, *saved)`` is that input's gradient.
    None as the rule passes the gradient on. Backward sums away broadcasting and restores the dtype.
    A rule must close over no tensor: what it needs it saves, and RESULT saves the result.
    """
    # Every op comes through here, so `wrap` and `node_of` are spelled out.
    tensor_type = _tensor.Tensor
    out = _new(tensor_type)
    out._array = array
    out._node = out._view = out._grad = None
    edges = None
    for branch in branches:
        input = branch[0]
        if isinstance(input, tensor_type):
            source = input._node if input._view is None else input._view.node_of(input)
            if source is None:
                continue
            if edges is None:
                if not (mode.enabled and array.is_float):
                    break
                out._node = node = Op(name, array.shape, array.dtype)
                node._edges = edges = []
            edges.append((source, branch[1], _pack(branch[2:], (array,))))
    return out


def record_joint(
    name: str, arrays: Sequence[Array], inputs: Sequence[object], rule: JointRule, *saved: object
) -> list[Tensor]:
    """``record`` for an op with several results, or whose gradients are computed together.

    ``rule(grads, needs, *saved)`` gets a gradient or None for each result, and whether each input
    needs one. It returns a gradient or None for each input.
    """
    outs = [wrap(array) for array in arrays]
    sources = [node_of(value) for value in inputs] if mode.enabled else []
    if any(sources):
        joint = Joint(name, (), arrays[0].dtype)
        joint._results = [(array.shape, array.dtype) for array in arrays]
        joint._rule, joint._sources, joint._values = rule, sources, _pack(saved, arrays)
        for index, out in enumerate(outs):
            if out._array.is_float:
                out._node = joint._result_node(index)
    return outs
