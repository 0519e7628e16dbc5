"""What libraries use to stay compatible with TorchScript, which tinydnn lacks.

Code always runs as Python here, so these behave as PyTorch's do outside a script.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, TypeVar

from tinydnn.nn.modules.module import Module

__all__ = [
    "Final", "ScriptModule", "annotate", "export", "ignore", "is_scripting", "is_tracing", "unused",
]  # fmt: skip

_Value = TypeVar("_Value")


class ScriptModule(Module):
    """For ``isinstance``, which is always false: no module is ever scripted."""

    def __init__(self) -> None:
        raise NotImplementedError("tinydnn lacks TorchScript; use nn.Module, and tinydnn.compile")


def is_scripting() -> bool:
    """Always False, because tinydnn has no TorchScript."""
    return False


def is_tracing() -> bool:
    """False."""
    return False


def annotate(the_type: object, the_value: _Value) -> _Value:
    """Return `the_value`. The type matters only to TorchScript, which tinydnn lacks."""
    return the_value


def export(fn: _Value) -> _Value:
    """Return `fn` unchanged. This mark matters only to TorchScript, which tinydnn lacks."""
    return fn


def unused(fn: _Value) -> _Value:
    """`fn`. Only a script would read this mark."""
    return fn


def ignore(drop: Callable[..., Any] | bool = False) -> Callable[..., Any]:
    """Leaves a function as it is, either as ``@ignore`` or as ``@ignore(drop=True)``."""
    return drop if callable(drop) else unused
