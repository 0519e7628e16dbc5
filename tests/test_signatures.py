"""Our functions and methods take PyTorch's parameters, but for the differences listed here."""

import ast
import inspect
from pathlib import Path

import pytest

import tinydnn

# The parameters that ours lacks. "name@2" is one that it has, but not at that position.
KNOWN = {
    "addmm": "out_dtype",
    "baddbmm": "out_dtype",
    "bmm": "out_dtype",
    "cdist": "compute_mode",
    "cov": "aweights fweights",
    "full": "names",
    "group_norm": "cudnn_enabled",
    "hsplit": "indices sections",
    "isin": "element test_element",
    "layer_norm": "cudnn_enable",
    "mm": "out_dtype",
    "result_type": "scalar scalar1 scalar2",
    "save": "_disable_byteorder_record",
    "set_printoptions": "profile sci_mode@5",
    "tensor": "device@2 dtype@1 pin_memory@4 requires_grad@3",
    "tensor_split": "indices sections tensor_indices_or_sections",
    "tril_indices": "requires_grad",
    "triu_indices": "requires_grad",
    "vdot": "other",
    "vsplit": "indices sections",
    "Tensor.contiguous": "memory_format@1",
    "Tensor.copy_": "other",
    "Tensor.cov": "aweights fweights",
    "Tensor.expand": "implicit",
    "Tensor.hsplit": "indices sections",
    "Tensor.is_contiguous": "memory_format@1",
    "Tensor.is_pinned": "device",
    "Tensor.new": "other size storage",
    "Tensor.pin_memory": "device",
    "Tensor.random_": "from_",
    "Tensor.requires_grad_": "mode",
    "Tensor.tensor_split": "indices sections tensor_indices_or_sections",
    "Tensor.to": "other",
    "Tensor.to_dense": "masked_grad",
    "Tensor.to_sparse": "blocksize dense_dim layout",
    "Tensor.uniform_": "from_ to",
    "Tensor.vsplit": "indices sections",
}


def _declared(nodes):
    """For each function among these statements of a stub file, the arguments of its overloads."""
    found = {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            positional = [each.arg for each in node.args.posonlyargs + node.args.args]
            keywords = [each.arg for each in node.args.kwonlyargs]
            found.setdefault(node.name, []).append((positional, keywords))
    return found


def _inspected(function):
    parameters = inspect.signature(function).parameters.values()
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return positional, [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]


def _keywords(function):
    """The names that one of ours takes, with those that its wrappers add. None for any name."""
    code = function.__code__
    names = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    if not hasattr(function, "__wrapped__"):
        return None if code.co_flags & inspect.CO_VARKEYWORDS else names
    inner = _keywords(function.__wrapped__)
    return inner and names | inner


def differences(torch):
    """For each name that both have, the parameters that ours lacks or has in another position."""
    stubs = Path(torch.__file__).parent / "_C"
    functions = ast.parse((stubs / "_VariableFunctions.pyi").read_text("utf-8")).body
    classes = ast.parse((stubs / "__init__.pyi").read_text("utf-8")).body
    (methods,) = [node.body for node in classes if getattr(node, "name", "") == "TensorBase"]
    found = {}
    for prefix, ours, theirs, declared in (
        ("", tinydnn, torch, _declared(functions)),
        ("Tensor.", tinydnn.Tensor, torch.Tensor, _declared(methods)),
    ):
        for name in sorted(set(dir(ours)) & set(dir(theirs))):
            own, other = getattr(ours, name), getattr(theirs, name)
            if name.startswith("_") or not inspect.isfunction(own):
                continue
            overloads = [_inspected(other)] if inspect.isfunction(other) else declared.get(name, [])
            taken, order = _keywords(own), _inspected(own)[0]
            lacking = set()
            for positional, keywords in overloads:
                wanted = set(positional[bool(prefix) :] + keywords) - {"self"}
                lacking |= set() if taken is None else wanted - taken
                if (len(overloads) == 1 and not own.__code__.co_flags & inspect.CO_VARARGS) or 0:
                    lacking |= {
                        f"{each}@{place}"
                        for place, each in enumerate(positional)
                        if place and each in (taken or ()) and order[place : place + 1] != [each]
                    }
            if lacking:
                found[prefix + name] = " ".join(sorted(lacking))
    return found


def test_signatures_match_pytorch_but_for_the_known_differences():
    assert differences(pytest.importorskip("torch")) == KNOWN
