"""Saying that tinydnn lacks a name, when a program written for PyTorch asks for it."""

from __future__ import annotations

import functools
import sys
from typing import NoReturn

WHERE_TO_LOOK = "docs/pytorch.md lists what it has"


def explain_missing_names() -> None:
    """Give each public module that has been imported a ``__getattr__`` that says so."""
    for path, module in list(sys.modules.items()):
        if path.partition(".")[0] == "tinydnn" and "._" not in path:
            vars(module)["__getattr__"] = functools.partial(_missing, path)


def _missing(module: str, name: str) -> NoReturn:
    path = f"{module}.{name}".removeprefix("tinydnn.")
    raise AttributeError(f"tinydnn lacks {path}; {WHERE_TO_LOOK}", name=name)
