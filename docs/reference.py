"""Make the site's API reference: a page for each module that api.md lists.

mkdocstrings reads source files, where it would miss the names that are wrapped, assigned in a class
body or imported lazily. So this file is both a hook of MkDocs, which adds the pages, and an
extension of mkdocstrings' reader, which describes the objects that a user's import really gives.
"""

from __future__ import annotations

import enum
import inspect
import pkgutil
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

LIST = re.compile(r"^## `([\w.]+)`\n\n(.*?)\n$", re.S | re.M)
NAMES = {
    path: re.findall(r"`(\w+)`", names)
    for path, names in LIST.findall(Path(__file__).with_name("api.md").read_text("utf-8"))
}
PAGES = {path: f"api/{path}.md" for path, names in NAMES.items() if names}


def on_config(config: MkDocsConfig) -> None:
    reference = next(section["Reference"] for section in config.nav or () if "Reference" in section)
    pages = [{path.removeprefix("tinydnn."): page} for path, page in PAGES.items()]
    reference.append({"API by module": pages})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for path, page in PAGES.items():
        members = [name for name in NAMES[path] if f"{path}.{name}" not in PAGES]
        text = f"::: {path}\n    options: {{members: {members}}}"
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Link each name in api.md to its entry, so that a strict build fails if one has none."""

    def linked(found: re.Match[str]) -> str:
        path = found[1]
        names = re.sub(r"`(\w+)`", rf"[`\1`][{path}.\1]", found[2])
        return f"## `{path}`\n\n{names}\n"

    if page.file.src_uri != "api.md":
        return markdown
    page.meta["search"] = {"exclude": True}  # it would match every name
    return LIST.sub(linked, markdown)


class ImportedObjects(griffe.Extension):
    """Replace what was read from the source files with the listed names' objects."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        pkg.members.clear()
        for path, names in NAMES.items():
            owner = pkgutil.resolve_name(path)
            if not inspect.ismodule(owner):
                continue  # Tensor, which is described as a member of the package
            module = pkg
            if path != pkg.name:
                module = griffe.Module(
                    path.rpartition(".")[2], filepath=pkg.filepath, docstring=_docstring(owner)
                )
                pkg.set_member(path.partition(".")[2], module)
            for name in names:
                module.set_member(name, _described(name, getattr(owner, name)))


def _described(name: str, value: Any) -> griffe.Object:
    if inspect.isclass(value):
        return _class(name, value)
    if _is_function(value):
        return _function(name, _parameters(value), value)
    return griffe.Attribute(name, value=_shown(value))


def _class(name: str, kind: type) -> griffe.Class:
    """A base class that has an entry is linked. Other bases' members count as the class's own."""
    bases = [base for base in kind.__mro__[1:] if base in CLASSES]
    choices = kind.__members__ if issubclass(kind, enum.Enum) else {}
    text = inspect.getdoc(kind) or ""
    if bases:
        text += f"\n\nA subclass of [`{bases[0].__name__}`][{CLASSES[bases[0]]}]."
    if choices:
        text += "\n\nMembers: " + ", ".join(f"`{each}`" for each in choices) + "."
    described = griffe.Class(name, docstring=griffe.Docstring(text))
    if not issubclass(kind, (enum.Enum, BaseException)):
        parameters = [griffe.Parameter("self"), *_parameters(kind)]
        described["__init__"] = _function("__init__", parameters)
    ours = (each for each in kind.__mro__ if each.__module__.startswith("tinydnn"))
    own = [each for each in ours if not any(issubclass(base, each) for base in bases)]
    for key in sorted({key for each in own for key in vars(each) if key[0] != "_"} - set(choices)):
        value = inspect.getattr_static(kind, key)
        if isinstance(value, (classmethod, staticmethod)):
            described[key] = _described(key, getattr(kind, key))
        elif _is_function(value):
            # A layer's own docstring says what its forward computes, and Module's would not.
            source = None if key == "forward" and not value.__doc__ else getattr(kind, key)
            described[key] = _function(key, _parameters(value)[1:], source)
        elif hasattr(value, "__get__"):  # a property
            described[key] = griffe.Attribute(key, docstring=_docstring(value))
        elif key in NAMES.get(CLASSES[kind], ()):  # other constants are instances' defaults
            described[key] = griffe.Attribute(key)
    return described


def _is_function(value: Any) -> bool:
    return callable(value) and (inspect.isroutine(value) or hasattr(value, "__wrapped__"))


def _function(name: str, parameters: list[griffe.Parameter], source: Any = None) -> griffe.Function:
    # SummaryWriter's methods carry tensorboardX's docstrings, which are not Markdown.
    is_ours = source and not source.__module__.startswith("tensorboardX")
    docstring = _docstring(source) if is_ours else None
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=docstring)


def _parameters(function: Any) -> list[griffe.Parameter]:
    kinds = list(griffe.ParameterKind)  # in the order of inspect's
    return [
        griffe.Parameter(
            each.name,
            kind=kinds[each.kind],
            default=None if each.default is each.empty else _shown(each.default),
        )
        for each in inspect.signature(function).parameters.values()
    ]


def _shown(value: Any) -> str:
    """A constant or a default as it would be typed, where that is short."""
    text = str(value) if isinstance(value, enum.Enum) else getattr(value, "__name__", repr(value))
    return "..." if "<" in text or len(text) > 60 else text


def _docstring(value: Any) -> griffe.Docstring:
    return griffe.Docstring(inspect.getdoc(value) or "")


# The path of each class. Of several paths, the last that api.md lists is kept.
CLASSES = {
    value: f"{path}.{name}"
    for path, names in NAMES.items()
    for name in names
    if inspect.isclass(value := getattr(pkgutil.resolve_name(path), name))
}
