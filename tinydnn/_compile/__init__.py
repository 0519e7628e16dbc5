"""``compile``: defer a function's kernel calls, so that those that keep coming can be fused."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from tinydnn._compile.module import CompiledModule
from tinydnn._compile.step import Step
from tinydnn.nn.modules._calling import Calling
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

    All of its Python runs on every call. Its kernels wait until a value is read or it returns, and
    are then fused, which may change rounding. A module's backward pass is fused too. With
    `fullgraph`, reading a value inside raises. `check` compares fused results with plain ones.
    PyTorch's `dynamic`, `backend`, `mode` and `options` change nothing.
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


Calling._compiler = compile
