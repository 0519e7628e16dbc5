"""The model with its example: which tensors are inputs and outputs, their names and their axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tinydnn._autograd.modes import no_grad
from tinydnn._autograd.replay import warn
from tinydnn._autograd.trees import leaves, refilled
from tinydnn._tensor import Tensor
from tinydnn._types import type_name
from tinydnn.amp import autocast
from tinydnn.onnx import _file
from tinydnn.onnx._building import kind_of
from tinydnn.onnx._graph import FLOAT64, INT64, Graph, Packed, Value, cast, constant
from tinydnn.onnx._refusal import running, users_line
from tinydnn.onnx._sizes import Atom, Dynamic, Guard, Sizes, Symbol
from tinydnn.onnx._state import in_mode, keeping_attributes, module_of
from tinydnn.onnx._tracing import Trace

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
        self.input_names = _named("input", input_names, len(self.tensors))
        self.output_names = output_names

    def exported(self, opset: int, training: bool | None) -> Any:
        """The ModelProto. A second run shows whether the model has state."""
        with in_mode(module_of(self.model), training):
            (written, limits), (again, _) = self._traced(opset), self._traced(opset)
        if again != written:
            raise RuntimeError(
                "export: the model computed something else when it was run a second time, but an "
                "ONNX file has no state; look for a counter, a running statistic, or a random "
                "number from Python or NumPy"
            )
        for limit in limits:
            warn(f"export: {limit}")
        return written

    def _traced(self, opset: int) -> tuple[Any, list[str]]:
        """Run the model once. Returns the ModelProto, and where it differs from the model."""
        module = module_of(self.model)
        trace = Trace({**dict(module.named_buffers()), **dict(module.named_parameters())})
        running.graph = graph = Graph(opset)
        running.error = None
        try:
            with no_grad(), autocast("cpu", enabled=False), keeping_attributes(module, trace):
                pairs = list(zip(self.input_names, self.tensors, strict=True))
                inputs = [self._input(graph.sizes, name, x) for name, x in pairs]
                copies = map(
                    trace.traced, [x.detach().clone()._array for x in self.tensors], inputs
                )
                given = [
                    next(copies) if isinstance(x, Tensor) else x for x in leaves(self.arguments)
                ]
                args, kwargs = refilled(self.arguments, given)
                results = leaves(trace.run(lambda: self.model(*args, **kwargs)))
                outputs = [_output(trace, x) for x in results if x is not None]
            if running.error:
                raise running.error
            return self._model(graph, inputs, outputs), list(_limits(graph))
        except Exception as error:
            if running.error not in (None, error):
                raise running.error from None
            raise
        finally:
            trace.close()
            running.graph, running.error, graph.sizes.is_open = None, None, False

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
                sizes.guards[f"{own} == {label}"] = Guard(own, "==", shape[axis], users_line())
        value.shape = tuple(shape)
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


def _limits(graph: Graph) -> Iterator[str]:
    for text, (_, test, right, (file, number)) in graph.sizes.guards.items():
        if test != "==" or not isinstance(right, Symbol):  # that two sizes agree is no surprise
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


def _output(trace: Trace, result: Any) -> Value:
    if isinstance(result, Dynamic):
        return cast(result, INT64 if isinstance(result, Symbol) else FLOAT64)
    if not isinstance(result, (Tensor, int, float)):
        raise TypeError(
            f"export: the model returned a {type_name(result)}; return tensors, or tuples, lists "
            "or dicts of them"
        )
    value = trace.value(result) if isinstance(result, Tensor) else constant(result)
    if isinstance(value, Packed):
        raise TypeError("export: the model returned a PackedSequence; pad it first")
    return value
