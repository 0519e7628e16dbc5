"""Skipping the Python of an op that is made of other ops. csrc/autograd/replay.h tells how."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tinydnn import _core

Function = TypeVar("Function", bound=Callable[..., Any])


def replayed(function: Function) -> Function:
    """Repeat the function's kernel calls and tape natively, for arguments like earlier ones.

    It must depend on nothing but its arguments and the modes, and change nothing but the values in
    tensors. So it may not warn, or use a ``.grad``. Gradient rules are replayed without this.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return _core.replay(function, args, kwargs)

    return cast(Function, call)


_core.set_deferring(os.environ.get("TINYDNN_DEFER") != "0")
os.register_at_fork(before=_core.flush)  # the child would lack the threads that others wait for
