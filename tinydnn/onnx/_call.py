"""The model with its example: which tensors are inputs and outputs, their names and their axes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tinydnn._autograd.caller import users_line
from tinydnn._autograd.modes import no_grad
from tinydnn._autograd.replay import warn
from tinydnn._autograd.trees import leaves, refilled
from tinydnn._tensor import Tensor
from tinydnn._types import memory_format, type_name
from tinydnn.amp import autocast
from tinydnn.nn import Module
from tinydnn.onnx import _file
from tinydnn.onnx._building import kind_of
from tinydnn.onnx._following import Follower
from tinydnn.onnx._graph import FLOAT64, INT64, Graph, Packed, Value, cast, constant
from tinydnn.onnx._refusal import refuse_state, running
from tinydnn.onnx._sizes import Atom, Dynamic, Guard, Sizes, Symbol
from tinydnn.onnx._state import in_mode, module_of, restoring
from tinydnn.onnx._tracing import Tracer

Axes = Mapping[str, Mapping[int, str] | Sequence[int]]


class Call:
    def __init__(
        self,
        model: Callable[..., Any],
        arguments: tuple[tuple[Any, ...], dict[str, Any]],
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
        dynamic_axes: Axes,
    ) -> None:
        self.model, self.arguments, self.dynamic_axes = model, arguments, dynamic_axes
        self.tensors = [x for x in leaves(arguments) if isinstance(x, Tensor)]
        if not self.tensors or any(x.is_sparse for x in self.tensors):
            raise TypeError("export: args must hold the model's inputs, as dense tensors")
        for x in leaves(arguments):
            fields = () if isinstance(x, (Tensor, Module)) else getattr(x, "__dict__", {}).values()
            if any(isinstance(field, Tensor) for field in fields):
                raise TypeError(
                    f"export: the tensors in a {type_name(x)} cannot be inputs; pass them in a "
                    "tuple, a list or a dict"
                )
        if isinstance(input_names, (tuple, list)):  # in PyTorch, further ones name the weights
            input_names = input_names[: len(self.tensors)]
        self.input_names = _named("input", input_names, len(self.tensors))
        self.output_names = output_names

    def exported(self, opset: int, training: bool | None) -> Any:
        """The ModelProto."""
        module = module_of(self.model)
        with in_mode(module, training), no_grad(), autocast("cpu", enabled=False):
            follower = Follower(dict((*module.named_buffers(), *module.named_parameters())))
            tracer = Tracer(follower)
            with restoring(module, tracer.overwritten), _building(opset, follower) as graph:
                pairs = zip(self.input_names, self.tensors, strict=True)
                inputs = [self._input(graph.sizes, name, x) for name, x in pairs]
                outputs = self._run(follower, tracer, inputs)
                graph.run, graph.draws = 1, 0
                if self._run(follower, tracer, inputs) != outputs:  # no node is made twice
                    refuse_state("the model computed something else when it was called again")
                written, limits = self._model(graph, inputs, outputs), list(_limits(graph))
        for limit in limits:
            warn(f"export: {limit}")
        return written

    def _run(self, follower: Follower, tracer: Tracer, inputs: list[Value]) -> list[Value]:
        copies = [x.clone(memory_format=memory_format.contiguous_format) for x in self.tensors]
        traced = map(follower.traced, [x._array for x in copies], inputs)
        given = [next(traced) if isinstance(x, Tensor) else x for x in leaves(self.arguments)]
        args, kwargs = refilled(self.arguments, given)
        results = leaves(tracer.run(lambda: self.model(*args, **kwargs)))
        return [_output(follower, x) for x in results if x is not None]

    def _axes(self, name: str, rank: int) -> dict[int, str]:
        given = self.dynamic_axes.get(name, ())
        if not isinstance(given, Mapping):
            given = {axis: f"{name}_dynamic_axes_{i}" for i, axis in enumerate(given, 1)}
        for axis, label in given.items():
            if not isinstance(axis, int) or not -rank <= axis < rank:
                raise ValueError(f"export: {name!r} has {rank} dims, so it has no axis {axis!r}")
            if not isinstance(label, str) or not label:
                raise TypeError(f"export: axis {axis} of {name!r} needs a name, got {label!r}")
        return {axis % rank: label for axis, label in given.items()}

    def _input(self, sizes: Sizes, name: str, tensor: Tensor) -> Value:
        value = Value(tensor.shape, kind_of(tensor.dtype), name=name)
        shape = list(value.shape)
        for axis, label in self._axes(name, tensor.ndim).items():
            atom = Atom("axis", (value, axis), shape[axis], 1)
            if not atom.example:
                raise ValueError(f"export: the dynamic axis {axis} of {name!r} is empty")
            shape[axis] = sizes.symbol(label, atom)
            if shape[axis].example != atom.example:
                raise ValueError(
                    f"export: the axes named {label!r} have the sizes {shape[axis].example} and "
                    f"{atom.example}; give them different names"
                )
            if sizes.atoms[label] is not atom:  # engines do not check that one name is one size
                own = sizes.symbol(f"{name}.size({axis})", atom)
                sizes.guards[f"{own} == {label}"] = Guard(
                    own, "==", shape[axis], users_line(), False
                )
        value.shape, value.is_data = tuple(shape), True
        return value

    def _model(self, graph: Graph, inputs: list[Value], outputs: list[Value]) -> Any:
        if not outputs:
            raise ValueError("export: the model returned no tensor")
        names = _named("output", self.output_names, len(outputs))
        known = self.input_names + names
        if len(set(known)) < len(known):
            raise ValueError(f"export: the inputs and outputs need different names, got {known}")
        if unknown := [name for name in self.dynamic_axes if name not in known]:
            raise ValueError(f"export: dynamic_axes names {unknown[0]!r}, which is not in {known}")
        labels = [self._axes(name, x.rank) for name, x in zip(names, outputs, strict=True)]
        return _file.model_of(graph, inputs, list(zip(names, outputs, labels, strict=True)))


@contextlib.contextmanager
def _building(opset: int, follower: Follower) -> Iterator[Graph]:
    running.graph = graph = Graph(opset)
    try:
        yield graph
        if running.error:
            raise running.error
    except Exception as error:
        if running.error not in (None, error):
            raise running.error from None
        raise
    finally:
        follower.close()
        running.graph, running.error, graph.sizes.is_open = None, None, False


def _limits(graph: Graph) -> Iterator[str]:
    for text, (*_, (file, number), is_news) in graph.sizes.guards.items():
        if is_news:
            yield f"at {file}:{number} the model compares sizes, so the file runs only if {text}"
    for size, (file, number) in graph.squeezed.items():
        yield (
            f"at {file}:{number} squeeze could drop the dynamic axis {size}, which the file keeps "
            "even if it is 1; name the dims to drop"
        )


def _named(role: str, given: Sequence[str] | None, count: int) -> list[str]:
    names = list(given or ())
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"export: {role}_names must be a list of names, got {given!r}")
    if len(names) > count:
        raise ValueError(
            f"export: {role}_names has {len(names)} names, but there are {count} {role}s"
        )
    return names + [role if count == 1 else f"{role}_{i}" for i in range(len(names), count)]


def _output(follower: Follower, result: Any) -> Value:
    if isinstance(result, Dynamic):
        return cast(result, INT64 if isinstance(result, Symbol) else FLOAT64)
    if not isinstance(result, (Tensor, int, float)):
        raise TypeError(
            f"export: the model returned a {type_name(result)}; return tensors, or tuples, lists "
            "or dicts of them"
        )
    value = follower.value(result) if isinstance(result, Tensor) else constant(result)
    if isinstance(value, Packed):
        raise TypeError("export: the model returned a PackedSequence; pad it first")
    return value
