"""Each layer imports only from itself and from those below it."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# From the bottom up. A name stands for a module or package of tinydnn, with all that is inside.
PYTHON = [
    "_core _html _caller _hooks _missing _config _grad_mode _types _numpy",
    "_tensor _methods _tape _backward _aliasing _ops _sparse _recording _anomaly _printing"
    " _drawing",
    "_legacy amp accelerator backends cuda mps linalg random distributions testing distributed",
    "autograd nn",
    "optim utils serialization _checkpoint_tree _safetensors _replacing",
    "_compile _timings profiler",
    "__init__",
    "word2vec __main__",
]
CPP = ["core", "loops onednn", "kernels text", "bindings"]


def level(layers, name):
    (found,) = [number for number, layer in enumerate(layers) if name in layer.split()]
    return found


def python_imports(path):
    """The part of tinydnn that each import names."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for top, part, *_ in ([*name.split("."), "__init__"] for name in names):
            if top == "tinydnn":
                yield part if any(part in layer.split() for layer in PYTHON) else "__init__"


def files(folder, *patterns):
    found = [path for pattern in patterns for path in sorted((ROOT / folder).rglob(pattern))]
    return pytest.mark.parametrize("path", found, ids=lambda path: str(path.relative_to(ROOT)))


@files("tinydnn", "*.py")
def test_python_imports_go_downwards(path):
    own = level(PYTHON, path.relative_to(ROOT / "tinydnn").parts[0].removesuffix(".py"))
    assert not [name for name in python_imports(path) if level(PYTHON, name) > own]


@files("csrc", "*.h", "*.cpp")
def test_includes_go_downwards(path):
    own, folders = path.parent.name, re.findall(r'#include "(\w+)/', path.read_text())
    assert not [name for name in folders if name != own and level(CPP, name) >= level(CPP, own)]


def test_word2vecs_model_uses_the_public_api_alone():
    source = ROOT / "tinydnn/word2vec/_training.py"
    assert set(python_imports(source)) == {"__init__", "nn"}
    assert not re.findall(r"(?<!self)\._\w+", source.read_text(encoding="utf-8"))
