"""A version string that compares as a version does."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import Any

__all__ = ["TorchVersion"]

_VERSION = (
    r"v?(\d+(?:\.\d+)*)(?:\.?(a|b|rc)(\d*))?(?:\.?post(\d+))?(?:\.?dev(\d+))?(?:\+([\w.-]+))?"
)


def _key(version: object) -> tuple[Any, ...] | None:
    """What orders versions as PEP 440 does. None if this is not a version."""
    text = ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)
    if not (match := re.fullmatch(_VERSION, text.strip().lower())):
        return None
    release, stage, number, post, dev, local = match.groups()
    numbers = [int(each) for each in release.split(".")]
    while numbers and not numbers[-1]:
        numbers.pop()
    stage = stage or ("" if dev and not post else "z")  # before every stage, or after them all
    parts = re.split(r"[._-]", local) if local else []
    labels = [(1, int(each)) if each.isdigit() else (0, each) for each in parts]
    return numbers, stage, int(number or 0), int(post or -1), int(dev) if dev else math.inf, labels


def _comparison(test: Callable[[Any, Any], bool]) -> Callable[[str, object], bool]:
    def method(self: str, other: object) -> bool:
        ours, theirs = _key(self), _key(other)
        return test(ours, theirs) if ours and theirs else test(str(self), other)

    return method


class TorchVersion(str):
    """A string that compares as a version with others, such as ``"2.9"`` and ``(2, 9)``."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
