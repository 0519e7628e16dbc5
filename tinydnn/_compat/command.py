"""``python -m tinydnn``: running a script, a module or a string as Python itself would."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any

from tinydnn._compat.launcher import install_as_torch


def main(usage: str) -> None:
    first, *rest = sys.argv[1:] or [""]
    if first in ("-h", "--help"):
        return print(usage.strip())
    if first[:2] in ("-m", "-c") and first[2:]:
        first, rest = first[:2], [first[2:], *rest]
    if not first or (first.startswith("-") and not (first in ("-m", "-c") and rest)):
        print(usage.strip(), file=sys.stderr)
        sys.exit(2)
    if first not in ("-m", "-c") and not os.path.exists(first):
        sys.exit(f"tinydnn: there is no file {first}")
    install_as_torch()
    # It stays __main__ after the program's last line, when threads may still pickle its classes.
    sys.modules["__main__"] = program = ModuleType("__main__")
    vars(program)["__builtins__"] = builtins
    if first == "-m":
        sys.argv[:] = ["-m", *rest[1:]]
        _run_module(rest[0], True)
    elif first == "-c":
        sys.argv[:] = ["-c", *rest[1:]]
        _search_first("")
        exec(compile(rest[0], "<string>", "exec", dont_inherit=True), vars(program))
    else:
        sys.argv[:] = [first, *rest]
        _run_path(os.path.abspath(first), vars(program))


def _run_path(path: str, scope: dict[str, Any]) -> None:
    if pkgutil.get_importer(path):  # a folder or a zip file, with a __main__.py
        _search_first(path, always=True)
        return _run_module("__main__", False)
    _search_first(os.path.dirname(os.path.realpath(path)))
    scope.update(__file__=path, __cached__=None)
    if path.endswith(".pyc"):
        scope["__loader__"] = loader = SourcelessFileLoader("__main__", path)
        return exec(loader.get_code("__main__") or "", scope)
    scope["__loader__"] = source = SourceFileLoader("__main__", path)
    exec(compile(source.get_data(path), path, "exec", dont_inherit=True), scope)


def _run_module(name: str, sets_argv: bool) -> None:
    """The interpreter's own -m calls this. ``runpy.run_module`` would use a temporary __main__."""
    runpy._run_module_as_main(name, sets_argv)  # type: ignore[attr-defined]


def _search_first(folder: str, always: bool = False) -> None:
    """Put `folder` where ``-m tinydnn`` has put the current one, unless -P or -I forbade that."""
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = folder
    elif always:
        sys.path.insert(0, folder)
