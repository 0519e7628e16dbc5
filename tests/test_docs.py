"""The docs say what the code does."""

import ast
import importlib
import inspect
import multiprocessing
import pkgutil
import re
from pathlib import Path

import pytest

import tinydnn

ROOT = Path(__file__).parent.parent
NAMES = (ROOT / "docs/api.md").read_text(encoding="utf-8")
LISTS = dict(re.findall(r"^## `([\w.]+)`\n\n(.*?)\n$", NAMES, re.S | re.M))
WITH_CODE = [
    path for path in (ROOT / "docs").glob("*.md") if "```python" in path.read_text("utf-8")
]
PAGES = sorted({path.stem for path in WITH_CODE})


def public(path):
    """The public names of a module or of Tensor, by name."""
    if path == "tinydnn.Tensor":
        names = [name for name in dir(tinydnn.Tensor) if not name.startswith("_")]
        return {name: getattr(tinydnn.Tensor, name) for name in names}
    module = importlib.import_module(path)
    pythons_own = multiprocessing.__all__ if path == "tinydnn.multiprocessing" else ()
    return {name: getattr(module, name) for name in module.__all__ if name not in pythons_own}


@pytest.mark.parametrize("path", LISTS)
def test_the_list_of_what_is_supported_is_exact(path):
    members = public(path)
    submodules = {name for name, value in members.items() if inspect.ismodule(value)}
    assert set(re.findall(r"`(\w+)`", LISTS[path])) == set(members) - submodules
    assert {f"{path}.{name}" for name in submodules} <= set(LISTS)
    assert not [name for name, value in members.items() if callable(value) and not value.__doc__]


@pytest.mark.parametrize("path", LISTS)
def test_every_public_method_has_a_docstring(path):
    classes = [value for value in public(path).values() if inspect.isclass(value)]
    assert not [
        f"{kind.__name__}.{name}"
        for kind in classes
        for name, member in inspect.getmembers(kind)
        if (inspect.isfunction(member) or isinstance(member, property))
        and not name.startswith("_")
        and name != "forward"  # its class's docstring says what it computes
        and not inspect.getdoc(member)
    ]


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_public_module_at_the_top_is_listed():
    modules = {f"tinydnn.{each.name}" for each in pkgutil.iter_modules(tinydnn.__path__)}
    public_modules = {name for name in modules if "._" not in name} - {"tinydnn.torch_version"}
    assert {"tinydnn", "tinydnn.Tensor", *public_modules} <= set(LISTS)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {path.name for path in (ROOT / "docs").glob("*.md")} - {"index.md"}
    assert pages == set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", readme, re.M))


def test_the_package_does_not_send_users_to_the_checkout():
    """An installed package has no docs/ or Makefile, and pip cannot fetch it by name."""
    pattern = re.compile(r"\b(docs|examples|benchmarks)/|`make |pip install \W*(\.|tinydnn)")
    assert not [
        (path.name, node.value)
        for path in (ROOT / "tinydnn").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and pattern.search(str(node.value))
    ]


def test_the_readmes_example_learns(capsys):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], {})
    assert int(capsys.readouterr().out.split("%")[0]) > 95


def run_code(page, python, with_torch):
    """Each page in a process of its own, since one starts MPI."""
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.S)
    code = "\n".join(each for each in blocks if with_torch or "import torch" not in each)
    python(code, PYTHONWARNINGS="error,ignore:autocast")


@pytest.mark.parametrize("page", PAGES)
def test_the_code_in_a_manual_runs(page, python):
    run_code(page, python, False)


def test_the_manuals_weights_move_to_and_from_pytorch(python):
    pytest.importorskip("torch")
    run_code("checkpoints", python, True)
