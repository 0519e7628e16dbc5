"""Letting pickles from earlier releases find the classes and functions that have moved since."""

from __future__ import annotations

import sys
from importlib import import_module

# A pickle names the module of each class and function that it holds.
_MOVED = {
    "_anomaly": "_autograd.anomaly",
    "_backward": "_autograd.backward",
    "_printing": "_display.printing",
    "_grad_mode": "_autograd.modes",
    "_hooks": "_autograd.hooks",
    "_legacy": "_compat.legacy",
    "_sparse": "_tensor.sparse",
}
# Each of these left the first module of `_ops` for the second.
_MOVED_OPS = {
    "cdist": ("linalg", "distance"),
    "from_dlpack": ("creation", "from_data"),
    "from_numpy": ("creation", "from_data"),
    "get_rng_state": ("random", "generators"),
    "initial_seed": ("random", "generators"),
    "manual_seed": ("random", "generators"),
    "seed": ("random", "generators"),
    "set_rng_state": ("random", "generators"),
    "max_unpool2d": ("pooling", "unpooling"),
    "unique": ("ordering", "searching"),
}


def keep_old_module_names() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"tinydnn.{old}"] = import_module(f"tinydnn.{new}")
    for name, places in _MOVED_OPS.items():
        before, now = (import_module(f"tinydnn._ops.{place}") for place in places)
        setattr(before, name, getattr(now, name))
