"""Making `torch` mean tinydnn, in this process and in the Python processes that it starts."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from tinydnn._compat.libraries import adapt_libraries
from tinydnn._compat.missing import explain_missing_names, where_to_look
from tinydnn._config import __version__

# For each package that tinydnn stands in for, ours and the release that it follows.
_PACKAGES = {"torch": ("tinydnn", "2.13.0"), "torchvision": ("tinydnn.vision", "0.29.0")}
# Our other private modules only happen to have the names of PyTorch's.
_PRIVATE_PATHS = (
    "torch.utils.data._utils",
    "torch.utils.data._utils.collate",
    "torch.utils.tensorboard._pytorch_graph",
)
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def install_as_torch() -> None:
    """Make ``import torch`` and ``import torchvision`` give tinydnn and ``tinydnn.vision``.

    Call it before anything imports them; otherwise it raises a RuntimeError. It stays in effect
    until the process ends, and Python processes that this one starts inherit it. ``python -m
    tinydnn script.py`` and, in a notebook, ``%load_ext tinydnn`` call it for you.
    """
    for name, (ours, _) in _PACKAGES.items():
        if (module := sys.modules.get(name)) not in (None, sys.modules.get(ours)):
            raise RuntimeError(
                f"tinydnn cannot stand in for {name}, because {module!r} is already imported. "
                "Restart Python or the notebook's kernel, and run `%load_ext tinydnn` or "
                f"tinydnn.install_as_torch() before anything imports {name}"
            )
    if finder not in sys.meta_path:
        sys.meta_path.insert(0, finder)
    adapt_libraries()
    _mark_version("torch")
    vars(import_module("tinydnn.version"))["__version__"] = sys.modules["tinydnn"].__version__
    # A new interpreter finds startup/sitecustomize.py on this path, before it runs any program.
    others = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_STARTUP, *others]))
    os.environ["TINYDNN_AS_TORCH"] = sys.prefix


def load_ipython_extension(ipython: object) -> None:
    """What ``%load_ext tinydnn`` calls."""
    install_as_torch()


def _version(package: str) -> str:
    return f"{_PACKAGES[package][1]}+tinydnn.{__version__}"


def _mark_version(package: str) -> None:
    from tinydnn.torch_version import TorchVersion

    vars(sys.modules[_PACKAGES[package][0]])["__version__"] = TorchVersion(_version(package))


def _our_name(name: str) -> str:
    package, dot, rest = name.partition(".")
    return _PACKAGES[package][0] + dot + rest


def _is_probe() -> bool:
    """Whether a finder was called by ``importlib.util.find_spec``, rather than for an import."""
    return sys._getframe(3).f_code is find_spec.__code__


class _Finder:
    """Finds and loads our modules under PyTorch's names, and answers ``importlib.metadata``."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in _PACKAGES:
            return None
        ours = _our_name(name)
        found = find_spec(ours) if "._" not in name or name in _PRIVATE_PATHS else None
        if found is None:
            if "." in name and _is_probe():
                return None
            hint = where_to_look(ours.rpartition(".")[0])
            raise ModuleNotFoundError(f"tinydnn lacks {name}; {hint}", name=name)
        spec = ModuleSpec(name, self, origin=found.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = ours = import_module(_our_name(name))
        # Importing a submodule under a new name would make it replace a function of that name.
        for member, value in list(vars(ours).items()):
            hidden = sys.modules.get(f"{ours.__name__}.{member}")
            if hidden is not None and hidden is not value and not member.startswith("_"):
                sys.modules[f"{name}.{member}"] = hidden
        explain_missing_names()
        if name in _PACKAGES:
            _mark_version(name)

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Only by name: an installer that lists all packages must not find one without files."""
        name = (getattr(context, "name", None) or "").lower()
        if name not in _PACKAGES:
            return []
        from importlib.metadata import Distribution
        from pathlib import Path

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {_version(name)}\n"
                return fields if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return Path(_STARTUP).parents[2] / path

        return [StandIn()]


finder = _Finder()
