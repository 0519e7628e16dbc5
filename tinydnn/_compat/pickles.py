"""Letting pickles from earlier releases find the classes that have moved since."""

from __future__ import annotations

import sys
from importlib import import_module

# A pickle names the module of each class that it holds.
_MOVED = {
    "_grad_mode": "_autograd.modes",
    "_hooks": "_autograd.hooks",
    "_legacy": "_compat.legacy",
    "_sparse": "_tensor.sparse",
}


def keep_old_module_names() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"tinydnn.{old}"] = import_module(f"tinydnn.{new}")
