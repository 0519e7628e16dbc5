"""The docs say what the code does."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import tinydnn

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "docs/pytorch.md").read_text(encoding="utf-8")
LISTS = dict(re.findall(r"### `([\w.]+)`\n\n(.*?)\n(?:\n|$)", GUIDE, re.S))


def public(path):
    """The public names of a module or of Tensor, by name."""
    if path == "tinydnn.Tensor":
        names = [name for name in dir(tinydnn.Tensor) if not name.startswith("_")]
        return {name: getattr(tinydnn.Tensor, name) for name in names}
    module = importlib.import_module(path)
    return {name: getattr(module, name) for name in module.__all__}


@pytest.mark.parametrize("path", LISTS)
def test_the_list_of_what_is_supported_is_exact(path):
    members = public(path)
    submodules = {name for name, value in members.items() if inspect.ismodule(value)}
    assert set(re.findall(r"`(\w+)`", LISTS[path])) == set(members) - submodules
    assert {f"{path}.{name}" for name in submodules} <= set(LISTS)
    assert not [name for name, value in members.items() if callable(value) and not value.__doc__]


def test_the_lists_start_at_the_top():
    assert {"tinydnn", "tinydnn.Tensor"} <= set(LISTS)


def test_the_readmes_example_learns(capsys):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], {})
    assert int(capsys.readouterr().out.split("%")[0]) > 95


def test_the_guide_loads_images(tmp_path, monkeypatch):
    from PIL import Image

    for name, colour in (("cats", "red"), ("dogs", "blue")):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (9, 7), colour).save(tmp_path / "photos" / name / "1.png")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.S)[1], scope := {})
    image, label = scope["dataset"][1]
    assert (image.shape, image[:, 0, 0].tolist(), label.item()) == ((3, 64, 64), [0, 0, 1], 1)


@pytest.mark.parametrize("page", ["bf16", "compile", "profiling", "vectors", "word2vec"])
def test_the_code_in_a_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, scope = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(code, scope)
