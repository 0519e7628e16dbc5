"""Reading bytecode, which differs with each version of Python."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tinydnn._compile import mentions

SCRIPT = """
import runpy, sys, types
Mentions = runpy.run_path(sys.argv[1])["Mentions"]

def mentioned(function):
    found = Mentions()
    found.collect(function)
    return found

class Base:
    inherited = 1

class Trainer(Base):
    calls = rows = old = used = aliased = 0
    log, queue, counts, shared = [], [1], {"n": 0}, {"n": 0}

    def helper(self):
        pass

    def step(self, cell=None):
        global total
        from types import ModuleType
        key = "n"
        total += 1
        self.calls += len([1 for _ in (cell, key)])
        self.rows = self.rows + 1
        self.log.append(super().inherited)
        self.counts["n"] += 1
        self.counts[key] += 1
        self.written = getattr(self, "optional", None)
        self.helper()
        before = self.old
        self.old = before + 1
        self.used += 1
        self.shared["n"] += 1
        return self.used, self.queue.pop(), self.shared["n"], SCALE

total = SCALE = 0
found = mentioned(Trainer().step)
tallies = set(filter(found.only_writes, found.lines))
assert tallies == {"total", "calls", "rows", "log", "counts", "written"}, tallies
assert "helper" in found.lines and "helper" not in found.values
assert {"inherited", "ModuleType"} <= found.values and "types" in found.imports
assert {"SCALE", "total"} <= found.globals[id(globals())][1] and "optional" in found.strings
assert found.lines["calls"][1] == Trainer.step.__code__.co_firstlineno + 5
assert not found.computes_names
name = "alls"
for function in (
    lambda: getattr(Trainer, "c" + name),
    lambda: getattr(Trainer, f"c{name}"),
    lambda: getattr(Trainer, name, "default"),
    lambda: vars(Trainer),
    lambda: Trainer.__dict__,
):
    assert mentioned(function).computes_names, function.__code__.co_firstlineno
"""


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13"])
def test_reads_writes_and_tallies_are_told_apart(version):
    found = [*Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
    python = found[0] if found else shutil.which(f"python{version}")
    python = sys.executable if sys.version.startswith(version) else python
    if not python:
        pytest.skip(f"Python {version} is not installed")
    done = subprocess.run([python, "-c", SCRIPT, mentions.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
