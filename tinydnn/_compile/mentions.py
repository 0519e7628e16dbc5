"""The names in the Python code that a step runs. State that no code names cannot affect it."""

from __future__ import annotations

import dis
import sys
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from tinydnn._compile.recorder import PACKAGE, Line


def is_library(module: object) -> bool:
    """Whether the module of this name is one whose own state users do not change."""
    top = str(module).partition(".")[0]
    return top in ("tinydnn", "numpy") or top in sys.stdlib_module_names


class Mentions:
    def __init__(self) -> None:
        self.code: set[CodeType] = set()
        self.anywhere: set[str] = set()
        # The rest are of the user's code alone.
        self.globals: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self.values: set[str] = set()  # names that are more than methods being called
        self.strings: set[str] = set()
        self.lines: dict[str, Line] = {}
        self._loads: Counter[str] = Counter()
        self._stores: Counter[str] = Counter()

    def collect(self, run: Callable[[], Any]) -> Any:
        """Call `run`, and take in the code that it runs."""
        new: dict[CodeType, dict[str, Any]] = {}

        def entered(frame: FrameType, event: str, argument: object) -> None:
            if frame.f_code not in self.code:
                new[frame.f_code] = frame.f_globals

        before = sys.gettrace()
        sys.settrace(entered)
        try:
            return run()
        finally:
            sys.settrace(before)
            for code, scope in new.items():
                self._add(code, scope)

    def is_tally(self, name: str) -> bool:
        """Whether the user's code reads `name` only to change it, as in ``calls += 1``."""
        return name in self.lines and self._loads[name] <= max(self._stores[name], 1)

    def _add(self, code: CodeType, scope: dict[str, Any]) -> None:
        self.code.add(code)
        if code.co_filename.startswith(PACKAGE + "_compile"):
            return
        self.anywhere.update(code.co_names)
        if is_library(scope.get("__name__")):
            return
        for constant in code.co_consts:
            texts = constant if isinstance(constant, tuple) else (constant,)
            self.strings.update(text for text in texts if isinstance(text, str))
        used = self.globals.setdefault(id(scope), (scope, set()))[1]
        starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
        for step in dis.get_instructions(code):
            line, name = starts.get(step.offset) or line, step.argval
            verb, _, kind = step.opname.partition("_")
            if kind not in ("GLOBAL", "DEREF", "ATTR", "METHOD"):
                continue
            self.lines.setdefault(name, Line(code.co_filename, line))
            (self._loads if verb == "LOAD" else self._stores)[name] += 1
            if kind == "GLOBAL":
                used.add(name)
            if kind != "METHOD" and "NULL|self" not in step.argrepr:
                self.values.add(name)
