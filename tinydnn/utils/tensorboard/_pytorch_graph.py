"""A model's tape as a TensorBoard graph, under the module name that tensorboardX imports."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.empty_pb2 import Empty
from tensorboardX.proto.graph_pb2 import GraphDef

from tinydnn._autograd.modes import enable_grad
from tinydnn._autograd.tape import Node, node_of
from tinydnn._tensor import Tensor
from tinydnn.nn.modules.module import Module


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def _node(tensor: Tensor) -> Node | None:
    node = node_of(tensor)
    return node and _whole(node)


def _whole(node: Node) -> Node:
    """An op with several results is one node."""
    return node._inputs()[0] if node._is_output else node


class _Graph:
    """Names each op after the module that was running when the op was recorded."""

    def __init__(self) -> None:
        self.definition = GraphDef(versions={"producer": 22})
        self._names: dict[Node, str] = {}
        self._counts: Counter[str] = Counter()
        self._scopes = [""]

    def add(self, name: str, op: str, shapes: Sequence[Any], inputs: Sequence[Node] = ()) -> str:
        self._counts[name] += 1
        if self._counts[name] > 1:
            name = f"{name}.{self._counts[name]}"
        added = self.definition.node.add(name=name, op=op, input=[self._names[x] for x in inputs])
        for shape in shapes:
            added.attr["_output_shapes"].list.shape.add(dim=[{"size": size} for size in shape])
        return name

    def add_source(self, name: str, op: str, tensor: Tensor) -> None:
        name = self.add(name, op, [tensor.shape])
        if (node := _node(tensor)) is not None:
            self._names[node] = name

    def enter(self, scope: str, module: Module, args: Any, kwargs: Any) -> None:
        self._add_new_ops((args, kwargs))
        self._scopes.append(scope)

    def leave(self, module: Module, args: Any, result: Any) -> None:
        self._add_new_ops(result)
        self._scopes.pop()

    def _add_new_ops(self, results: Any) -> None:
        waiting = [node for node in map(_node, _tensors(results)) if node is not None]
        while waiting:
            if (node := waiting.pop()) in self._names:
                continue
            inputs = [_whole(each) for each in node._inputs()]
            if new := [each for each in inputs if each not in self._names]:
                waiting += [node, *new]
                continue
            op = "Parameter" if node._is_leaf else node._name
            shapes = node._output_shapes or [node._shape]
            self._names[node] = self.add(self._scopes[-1] + op, op, shapes, inputs)


def _recorded(value: Any) -> Any:
    """A copy that goes on the tape, so that a frozen model's ops do too."""
    if isinstance(value, Tensor) and value.is_floating_point() and not value.is_sparse:
        return value.detach().requires_grad_().clone()
    return value


def graph(
    model: Module, args: Any, verbose: bool = False, use_strict_trace: bool = True
) -> tuple[Any, Any]:
    """The ops that gradients would pass through, from one call of `model` in evaluation mode."""
    if not isinstance(model, Module):
        raise TypeError(f"add_graph: expected a Module, got {type(model).__name__}")
    args = () if args is None else args if isinstance(args, (list, tuple)) else (args,)
    found, scopes = _Graph(), {"": type(model).__name__ + "/"}
    with enable_grad(), contextlib.ExitStack() as undo:
        for path, module in model.named_modules():
            if path:
                parent, _, name = path.rpartition(".")
                scopes[path] = f"{scopes.get(parent, '')}{type(module).__name__}[{name}]/"
            enter = functools.partial(found.enter, scopes[path])
            undo.callback(module.register_forward_pre_hook(enter, with_kwargs=True).remove)
            undo.callback(module.register_forward_hook(found.leave).remove)
            undo.callback(setattr, module, "training", module.training)
            for name, parameter in module.named_parameters(recurse=False):
                found.add_source(scopes[path] + name, "Parameter", parameter)
        model.eval()
        args = [_recorded(each) for each in args]
        for tensor in _tensors(args):
            found.add_source("input/x", "Input", tensor)
        for tensor in _tensors(model(*args)):
            node = _node(tensor)
            found.add("output/y", "Output", [tensor.shape], [] if node is None else [node])
    if verbose:
        print(found.definition)
    return found.definition, Empty()  # no timings
