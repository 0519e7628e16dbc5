"""``compile``: record a step's kernel calls, fuse them, and replay them without Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from tinydnn._compile.module import CompiledModule
from tinydnn._compile.step import Step
from tinydnn.nn.modules.module import Module

_Function = TypeVar("_Function", bound=Callable[..., Any])


@overload
def compile(model: _Function, **options: Any) -> _Function: ...
@overload
def compile(model: None = None, **options: Any) -> Callable[[_Function], _Function]: ...
def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    check: bool = False,
    disable: bool = False,
    **options: Any,
) -> Any:
    """A function or module that gives the same results, faster once it has run a few times.

    Compile a whole training step, with ``backward()`` and the optimizer, or inference under
    ``no_grad()``. A step that cannot be replayed runs eagerly and warns once; with `fullgraph` it
    raises. `check` compares every replay with an eager run. PyTorch's `dynamic`, `backend`, `mode`
    and `options` change nothing.
    """
    if unknown := options.keys() - {"dynamic", "backend", "mode", "options"}:
        raise TypeError(f"compile: there is no option {min(unknown)!r}")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, check=check, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, got {type(model).__name__}")
    if disable:
        return model
    step = Step(model, fullgraph, check)
    return CompiledModule(model, step) if isinstance(model, Module) else step
