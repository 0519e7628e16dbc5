"""The names in the Python code that a step runs. State that no code names cannot affect it."""

from __future__ import annotations

import dis
import gc
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

_COMPILER = os.path.dirname(__file__) + os.sep
_NAMING = re.compile(r"(LOAD|STORE|DELETE|IMPORT)_\w*?(GLOBAL|NAME|DEREF|ATTR|METHOD|FROM)S?")
# These match code that `_word` has spelled. Each update stands for one read that affects nothing.
_UPDATE = re.compile(
    r"\+= (?:swap )?\.?set:(\w+)"  # n += ...
    r"|get:(\w+) (?:number|text|local) copy2 "  # n[key] += ...
    r"|get:(\w+) \.(?:call|get):(?:append|extend|add) "  # n.append(...)
    r"|get:(\w+) number \+ (?:local |get:\w+ )?\.?set:\4 "  # n = n + 1
)
_COMPUTED_NAME = re.compile(
    r"get:(?:vars|__dict__) |(?:get|call):(?:asdict|astuple|attrgetter|__getattribute__) "
    r"|get:getattr (?!(?:local |get:\w+ )(?:\.get:\w+ )*text (?:number |text |local )?call )"
)
_WORDS = {"DUP_TOP_TWO": "copy2", "ROT_TWO": "swap", "SWAP": "swap", "BINARY_ADD": "+"}


def is_library(module: object) -> bool:
    """Whether the module of this name is one whose own state users do not change."""
    top = str(module).partition(".")[0]
    return top in ("tinydnn", "numpy") or top in sys.stdlib_module_names


class _Collector:
    """Garbage collection waits while any thread records: finalizers are no part of a step."""

    def __init__(self) -> None:
        self._holders: set[object] = set()
        self._owed = False
        os.register_at_fork(after_in_child=lambda: self.resume(*self._holders))

    def pause(self, holder: object) -> None:
        self._holders.add(holder)
        if gc.isenabled():
            self._owed = True
            gc.disable()

    def resume(self, *holders: object) -> None:
        self._holders.difference_update(holders)
        if self._owed and not self._holders:
            self._owed = False
            gc.enable()


_collector = _Collector()


class Mentions:
    def __init__(self) -> None:
        self.code: dict[int, CodeType] = {}  # by id, since code in two files may compare equal
        self.in_library: set[str] = set()
        # The rest are of the user's code alone.
        self.globals: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self.imports: set[str] = set()
        self.values: set[str] = set()  # names that are more than methods being called
        self.strings: set[str] = set()
        self.lines: dict[str, tuple[str, int]] = {}  # where each name is first used
        self.computes_names = False  # whether it may read an attribute that it does not name
        self.tallies: set[str] = set()  # names that are added to
        self._read: set[str] = set()

    def collect(self, run: Callable[[], Any]) -> Any:
        """Call `run`, and take in the code that it runs."""
        new: dict[int, tuple[CodeType, dict[str, Any]]] = {}

        def entered(frame: FrameType, event: str, argument: object) -> None:
            if id(frame.f_code) not in self.code:
                new[id(frame.f_code)] = frame.f_code, frame.f_globals

        before = sys.gettrace()
        try:
            _collector.pause(entered)
            sys.settrace(entered)
            return run()
        finally:
            try:
                sys.settrace(before)
            finally:
                _collector.resume(entered)
            for code, scope in new.values():
                self._add(code, scope)
                self.code[id(code)] = code  # last, so that Ctrl-C leaves none half known

    def only_writes(self, name: str) -> bool:
        """Whether the user's code reads `name` at most to change it, as in ``calls += 1``."""
        by_text = name in self.strings and not self.values.isdisjoint(("getattr", "globals"))
        hidden = self.computes_names or by_text
        return name in self.values and name not in self._read and not hidden

    def _add(self, code: CodeType, scope: dict[str, Any]) -> None:
        if code.co_filename.startswith(_COMPILER):
            return
        if is_library(scope.get("__name__")):
            self.in_library.update(code.co_names)
            return
        for constant in code.co_consts:
            texts = constant if isinstance(constant, (tuple, frozenset)) else (constant,)
            self.strings.update(text for text in texts if isinstance(text, str))
            if isinstance(constant, str):  # a format, such as "{0.name}"
                self.strings.update(re.findall(r"\.(\w+)(?=[^{}]*})", constant))
        used = self.globals.setdefault(id(scope), (scope, set()))[1]
        used.update(self.strings if "globals" in code.co_names else ())
        starts, line, spelled = dict(dis.findlinestarts(code)), code.co_firstlineno, ""
        for step in dis.get_instructions(code):
            line, name = starts.get(step.offset) or line, step.argval
            spelled += _word(step)
            if step.opname == "IMPORT_NAME":
                package = scope.get("__package__") or ""
                self.imports.update((name, name.partition(".")[0], f"{package}.{name}".strip(".")))
            elif match := _NAMING.fullmatch(step.opname):
                self.lines.setdefault(name, (code.co_filename, line))
                used.update([name] if match[2] in ("GLOBAL", "NAME") else ())
        self.values.update(re.findall(r"[gs]et:(\w+)", spelled))
        updates = Counter(map("".join, _UPDATE.findall(spelled)))
        self.tallies.update(updates)
        self._read.update(Counter(re.findall(r"get:(\w+)", spelled)) - updates)
        self.computes_names |= bool(_COMPUTED_NAME.search(spelled))


def _word(step: dis.Instruction) -> str:
    """An instruction, in terms that every version of Python shares."""
    op, detail = step.opname, step.argrepr
    if op in ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP"):
        return ""
    if match := _NAMING.fullmatch(op):
        called = match[2] == "METHOD" or "NULL|self" in detail
        verb = "call" if called else "get" if match[1] in ("LOAD", "IMPORT") else "set"
        return f"{'.' * (match[2] in ('ATTR', 'METHOD'))}{verb}:{step.argval} "
    if op in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return "text " if isinstance(step.argval, str) else "number "
    if op.startswith("INPLACE_") or (op == "BINARY_OP" and detail.endswith("=")):
        return "+= "
    if op.startswith(("LOAD_FAST", "CALL")):
        return "call " if op.startswith("CALL") else "local " * op.count("LOAD_FAST")
    special = {("COPY", "2"): "copy2", ("BINARY_OP", "+"): "+"}.get((op, detail or str(step.arg)))
    return (special or _WORDS.get(op, "other")) + " "
