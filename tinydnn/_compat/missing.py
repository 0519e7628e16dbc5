"""Saying that tinydnn lacks a name, when a program written for PyTorch asks for it."""

from __future__ import annotations

import functools
import sys
from importlib import import_module
from importlib.util import find_spec
from opcode import opmap
from types import FrameType
from typing import Any


def where_to_look(owner: str) -> str:
    return f"help({owner!r}) lists what it has"


def explain_missing_names() -> None:
    """Give each public module that has been imported a ``__getattr__`` that says so."""
    for path, module in list(sys.modules.items()):
        if path.partition(".")[0] == "tinydnn" and "._" not in path:
            vars(module).setdefault("__getattr__", functools.partial(_missing, path))


def _missing(module: str, name: str) -> Any:
    """A module that is slow to import, such as word2vec, is imported when it is first named."""
    if (module, name) == ("tinydnn", "vmap"):
        return _missing(module, "func").vmap
    is_package = "__path__" in vars(sys.modules[module])
    if is_package and name.isidentifier() and name[0] != "_" and find_spec(f"{module}.{name}"):
        found = import_module(f"{module}.{name}")
        explain_missing_names()
        return found
    message = (
        f"tinydnn lacks {f'{module}.{name}'.removeprefix('tinydnn.')}; {where_to_look(module)}"
    )
    # `from module import name` would put its own words in the place of an AttributeError's. It
    # also looks in sys.modules, for a submodule that is still being imported.
    if _is_importing(sys._getframe(), name) and f"{module}.{name}" not in sys.modules:
        raise ImportError(message, name=module)
    raise AttributeError(message, name=name)


def _is_importing(frame: FrameType | None, name: str) -> bool:
    """Whether the first caller that is not a module's ``__getattr__`` is a ``from`` import."""
    while frame and frame.f_code.co_name in ("_missing", "__getattr__"):
        frame = frame.f_back
    if frame is None or name not in frame.f_code.co_names or name.startswith("__"):
        return False
    return frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_FROM"]
