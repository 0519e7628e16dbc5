"""Adapting the libraries that know a PyTorch tensor by the name of its type."""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from tinydnn._tensor import Tensor
from tinydnn._types import HALVES

# The rest of tensorboardX converts every value with this module's `make_np`.
_CONVERTER = "tensorboardX.x2num"


def _adapt(converter: ModuleType) -> None:
    original = converter.make_np

    @functools.wraps(original)
    def make_np(x: Any) -> Any:
        if isinstance(x, Tensor):
            x = x.detach().to_dense()
            x = (x.float() if x.dtype in HALVES else x).numpy()
        return original(x)

    for name, module in list(sys.modules.items()):
        if name.startswith("tensorboardX.") and vars(module).get("make_np") is original:
            vars(module)["make_np"] = make_np


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _CONVERTER else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def adapt_libraries() -> None:
    """Adapt those that are imported now, and the others when they are imported."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        if _CONVERTER in sys.modules:
            _adapt(sys.modules[_CONVERTER])
