"""Skipping an op's Python when it repeats itself. csrc/autograd/replay.h tells how."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tinydnn import _core
from tinydnn._autograd.caller import frames_to_user

Function = TypeVar("Function", bound=Callable[..., Any])


def replayed(function: Function) -> Function:
    """Repeat the function's kernel calls and tape natively, for arguments like earlier ones.

    It must depend on nothing but its arguments and the modes, and change nothing but the values in
    tensors. So it may not use a ``.grad``, and it warns through ``warn``. Gradient rules are
    replayed without this. An op that is one kernel call gains too little to need it.
    """
    return cast(Function, functools.update_wrapper(_core.Replayed(function), function))


def standing_for(op: Function, wrapper: Callable[..., Any]) -> Function:
    """``functools.wraps`` for a wrapper that is made once, at import, and is to be replayed.

    It gets code of its own, which a fingerprint knows by its address without reading the closure.
    """
    code = wrapper.__code__
    wrapper.__code__ = code.replace(co_flags=code.co_flags & ~inspect.CO_NESTED)
    return cast(Function, functools.update_wrapper(wrapper, op))


def warn(message: str) -> None:
    """Warn at the user's line. The op that does so is not replayed, so it warns every time."""
    _core.refuse_replay()
    warnings.warn(message, stacklevel=len(frames_to_user()))


_core.set_deferring(os.environ.get("TINYDNN_DEFER") != "0")
os.register_at_fork(before=_core.flush)  # the child would lack the threads that others wait for
