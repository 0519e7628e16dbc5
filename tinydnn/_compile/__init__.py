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
    """Make a function or a module faster by fusing its ops. It can be used as a decorator.

        model = tinydnn.compile(model)

    All of your Python still runs on every call, so it may branch, print or read values. Inside it,
    kernels are queued until a value is read or the function returns. A sequence of kernels that
    keeps coming back is fused after a few calls, which may change its rounding. A module's backward
    pass is fused too.

    - `fullgraph` raises an error at a graph break: a line that reads a value which has not been
      computed yet, and so limits fusion.
    - `check` also runs the unfused kernels, and raises an error if the results differ. It is slow.
    - `disable` returns `model` unchanged.
    - PyTorch's `dynamic`, `backend`, `mode` and `options` are accepted and ignored.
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
