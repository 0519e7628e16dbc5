"""The oneDNN switch. It is on by default, and holds for the whole process.

Set ``tinydnn.backends.onednn.enabled = False``, use ``with flags(enabled=False):``, or start Python
with ``TINYDNN_ONEDNN=0``, and tinydnn's own loops compute everything.
"""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Iterator

from tinydnn import _core

__all__ = ["enabled", "flags", "is_available"]

enabled: bool


def is_available() -> bool:
    """Whether tinydnn was built with oneDNN, and the CPU is an Arm or has AVX2.

    Otherwise oneDNN stays off, and tinydnn's own loops compute everything.
    """
    return _core.onednn_available()


@contextlib.contextmanager
def flags(enabled: bool = False) -> Iterator[None]:
    """Turn oneDNN on or off within a ``with`` block."""
    before = _core.onednn_enabled()
    _core.set_onednn_enabled(bool(enabled))
    try:
        yield
    finally:
        _core.set_onednn_enabled(before)


class _Module(types.ModuleType):
    @property
    def enabled(self) -> bool:
        return _core.onednn_enabled()

    @enabled.setter
    def enabled(self, value: bool) -> None:
        _core.set_onednn_enabled(bool(value))


sys.modules[__name__].__class__ = _Module
_core.set_onednn_enabled(os.environ.get("TINYDNN_ONEDNN") != "0")
