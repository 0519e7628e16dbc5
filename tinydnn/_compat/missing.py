"""Saying that tinydnn lacks a name, when a program written for PyTorch asks for it."""

from __future__ import annotations

import functools
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

WHERE_TO_LOOK = "docs/pytorch.md lists what it has"


def explain_missing_names() -> None:
    """Give each public module that has been imported a ``__getattr__`` that says so."""
    for path, module in list(sys.modules.items()):
        if path.partition(".")[0] == "tinydnn" and "._" not in path:
            vars(module)["__getattr__"] = functools.partial(_missing, path)


def _missing(module: str, name: str) -> ModuleType:
    """A module that is slow to import, such as word2vec, is imported when it is first named."""
    is_package = "__path__" in vars(sys.modules[module])
    if is_package and name.isidentifier() and name[0] != "_" and find_spec(f"{module}.{name}"):
        return import_module(f"{module}.{name}")
    path = f"{module}.{name}".removeprefix("tinydnn.")
    raise AttributeError(f"tinydnn lacks {path}; {WHERE_TO_LOOK}", name=name)
