"""Stopping an export at the user's line."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from tinydnn._autograd.caller import frames_to_user, users_line

if TYPE_CHECKING:
    from tinydnn.onnx._graph import Graph

_OPS = ("tinydnn._ops", "tinydnn._tensor")
_WRAPPERS = ("call", "method", "<lambda>")


class _Running(threading.local):
    graph: Graph | None = None  # of the export on this thread
    on_example = False  # while an op computes on the example, every array is an ordinary one
    # Native code and the model's own `except` can swallow an error, so it is kept here too.
    error: RuntimeError | None = None


running = _Running()


def located(reason: str) -> str:
    file, number = users_line()
    return f"export: at {file}:{number} {reason}"


def refuse(reason: str) -> NoReturn:
    error = RuntimeError(located(reason))
    running.error = running.error or error
    raise error


def is_inside_tinydnn() -> bool:
    """Whether tinydnn's own code, and not the user's, is using a size or a tensor."""
    return not all(map(_is_ours, frames_to_user()[:-1]))


def _is_ours(frame: FrameType) -> bool:
    return (
        frame.f_globals["__name__"].startswith("tinydnn.onnx")
        and "_rules" not in frame.f_globals["__name__"]
    )


def running_op() -> str:
    """The name of the outermost op that is running, or of the function that the user called."""
    frames = [x for x in frames_to_user()[-2::-1] if not _is_ours(x)] or [sys._getframe()]
    ops = [each for each in frames if each.f_globals["__name__"].startswith(_OPS)]
    names = (each.f_code.co_name for each in (*ops, *frames))
    return next(name for name in names if name not in _WRAPPERS).strip("_")


def refuse_op(detail: str = "") -> NoReturn:
    refuse(f"{running_op()}{' ' + detail if detail else ''} cannot be exported to ONNX")


def refuse_state(finding: str) -> NoReturn:
    refuse(
        f"{finding}, but an ONNX file has no state; pass any state in and return its new value, "
        "use eval mode, and if the model sets itself up in its first call, make that call first"
    )


def refuse_read() -> NoReturn:
    refuse(
        "the model reads a tensor's values in Python (as an if, item(), numpy() and printing do), "
        "so the file would hold the example's values; choose between results with where(), or "
        "read the values outside the model"
    )
