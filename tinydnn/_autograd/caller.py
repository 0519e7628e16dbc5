"""Finding the user's line that led into tinydnn."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = {"tinydnn", "numpy", "copy", "contextlib", "functools", "pickle"}


class Line(NamedTuple):
    file: str
    number: int


def users_line() -> Line:
    """The innermost running line that belongs to none of the libraries that call ops."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


def frames_to_user() -> list[FrameType]:
    """The running frames, from here out to the first that is not tinydnn's."""
    frames = [sys._getframe(1)]
    while (outer := frames[-1].f_back) and frames[-1].f_code.co_filename.startswith(_PACKAGE):
        frames.append(outer)
    return frames
