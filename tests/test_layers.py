"""Each layer imports only from itself and from those below it, and no files import in a cycle."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# From the bottom up. A name stands for a module or package of tinydnn, with all that is inside.
PYTHON = [
    "_core _platform _config _types _numpy version torch_version",
    "_autograd",
    "_ops _display",
    "_tensor",
    "_compat amp accelerator backends cuda mps linalg random distributions testing distributed "
    "sparse special xpu",
    "autograd func nn multiprocessing",
    "optim utils serialization jit",
    "_compile profiler",
    "__init__",
    "word2vec hub vision onnx __main__",
]
CPP = ["core", "loops onednn", "kernels text", "autograd", "bindings"]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "tinydnn").rglob("*.py"))
}


def level(layers, name):
    (found,) = [number for number, layer in enumerate(layers) if name in layer.split()]
    return found


def statements_that_run(node):
    """All that lies below `node`, inside functions too, less what only a type checker reads."""
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield child
        yield from statements_that_run(child)


def imports(module):
    """The modules of tinydnn that a module imports."""
    found = set()
    for node in statements_that_run(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                found.add(name if name in MODULES or name == "tinydnn._core" else node.module)
    return {name for name in found if name.split(".")[0] == "tinydnn"}


def part(module):
    if module == "tinydnn._ops.embedding":  # its gradient is a kind of Tensor, so it lies above
        return "_tensor"
    if module == "tinydnn.utils.model_zoo":  # another name for part of it
        return "hub"
    return [*module.split("."), "__init__"][1]


@pytest.mark.parametrize("module", MODULES)
def test_python_imports_go_downwards(module):
    own = level(PYTHON, part(module))
    assert not [name for name in imports(module) if level(PYTHON, part(name)) > own]


def test_no_files_import_each_other_in_a_cycle():
    graph = {module: imports(module) for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= MODULES.keys()


def test_the_package_has_few_private_files_at_its_top():
    assert len(list((ROOT / "tinydnn").glob("_*.py"))) <= 6


@pytest.mark.parametrize(
    "path",
    sorted(path for path in (ROOT / "csrc").rglob("*") if path.suffix in (".h", ".cpp")),
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_includes_go_downwards(path):
    own, folders = path.parent.name, re.findall(r'#include "(\w+)/', path.read_text())
    assert not [name for name in folders if name != own and level(CPP, name) >= level(CPP, own)]


def test_word2vecs_model_uses_the_public_api_alone():
    module = "tinydnn.word2vec._training"
    assert {part(name) for name in imports(module)} == {"__init__", "nn"}
    assert not re.findall(r"(?<!self)\._\w+", MODULES[module].read_text(encoding="utf-8"))
