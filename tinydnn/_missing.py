"""Saying that tinydnn lacks a name, when a program written for PyTorch asks for it."""

from __future__ import annotations

import sys
from typing import NoReturn

WHERE_TO_LOOK = "docs/pytorch.md lists what it has"


def explain_missing_names(*modules: str) -> None:
    for module in modules:

        def missing(name: str, module: str = module) -> NoReturn:
            path = f"{module}.{name}".removeprefix("tinydnn.")
            raise AttributeError(f"tinydnn lacks {path}; {WHERE_TO_LOOK}", name=name)

        vars(sys.modules[module])["__getattr__"] = missing
