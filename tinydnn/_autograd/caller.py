"""Finding the user's line that led into tinydnn."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Line(NamedTuple):
    file: str
    number: int


def users_line() -> Line:
    """The innermost line outside tinydnn that is running."""
    frame = frames_to_user()[-1]
    return Line(frame.f_code.co_filename, frame.f_lineno)


def frames_to_user() -> list[FrameType]:
    """The running frames, from here out to the first that is not tinydnn's."""
    frames = [sys._getframe(1)]
    while (outer := frames[-1].f_back) and frames[-1].f_code.co_filename.startswith(PACKAGE):
        frames.append(outer)
    return frames
