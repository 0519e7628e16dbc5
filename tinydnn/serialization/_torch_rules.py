"""What the names in a pickle from PyTorch mean in tinydnn."""

from __future__ import annotations

import _compat_pickle
import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tinydnn._core import dtype
from tinydnn._tensor import Tensor
from tinydnn._types import Size, layout
from tinydnn.nn.parameter import Parameter
from tinydnn.serialization import _torch_tensors as tensors
from tinydnn.serialization._plain import expect, make_device, make_size
from tinydnn.serialization._rules import Rules, not_allowed
from tinydnn.serialization._safe_globals import public_module
from tinydnn.serialization._safetensors import Unreadable
from tinydnn.serialization._sparse import sparse_tensor
from tinydnn.serialization._torch_modules import STATE_DICT_INSTEAD, counterpart

_DTYPES = {
    "Bool": "bool",
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Float": "float32",
    "Double": "float64",
}
_OTHER_DTYPES = ("complex", "float4", "float8", "qint", "quint", "uint", "bits")


class TorchRules(Rules):
    """Adds PyTorch's tensors. `storage` gives the tensor that a persistent id stands for."""

    def __init__(
        self, size: int, trusted: bool, encoding: str, storage: Callable[[Any], Tensor]
    ) -> None:
        super().__init__(size, trusted, encoding)
        self._storage = storage
        # What has to wait for the storages' values, in a format that has them after the pickle.
        self.waiting: list[Callable[[], object]] | None = None
        plain, with_type = self.allow(tensors.tensor), self.allow(self._with_type)
        self._names: dict[str, Any] = {
            "torch.Tensor": Tensor,
            "torch.Size": self.allow(Size, make_size),
            # Python's own reader calls what it is given, and `device` would refuse a GPU.
            "torch.device": self.allow(make_device),
            "torch.storage.UntypedStorage": dtype.uint8,
            "torch._utils._rebuild_tensor": plain,
            "torch._utils._rebuild_tensor_v2": plain,
            "torch._utils._rebuild_tensor_v3": plain,  # only for dtypes that are refused first
            "torch._utils._rebuild_parameter": self.allow(tensors.parameter),
            "torch._utils._rebuild_parameter_with_state": tensors.parameter,
            "torch._utils._rebuild_sparse_tensor": self.allow(self._sparse),
            "torch.serialization._get_layout": self.allow(_layout),
            "torch._tensor._rebuild_from_type": with_type,
            "torch._tensor._rebuild_from_type_v2": with_type,
            "torch.nn.parameter.Parameter": self.allow(Parameter, tensors.parameter),
            "torch.autograd.variable.Variable": self.allow(tensors.variable),
            # Modules from before PyTorch 1.3 name their backend.
            "torch.nn.backends.thnn._get_thnn_function_backend": self.allow(lambda: None),
        }
        for old, name in _DTYPES.items():
            if name in dtype.__members__:
                self._names[f"torch.{name}"] = self._names[f"torch.{old}Storage"] = dtype[name]
                empty = functools.partial(_empty, dtype[name])
                kind = getattr(import_module("tinydnn"), f"{old}Tensor", empty)
                self._names[f"torch.{old}Tensor"] = self.allow(kind, empty)

    def persistent_load(self, key: Any) -> Any:
        if type(key) is tuple and len(key) in (3, 4):  # a module's class, along with its source
            return _expect_class(key[-3])
        return self._storage(key)

    def find_class(self, module: str, name: str) -> Any:
        # Protocol 2 has Python 2's names, whichever Python wrote it.
        module, name = _compat_pickle.NAME_MAPPING.get(
            (module, name), (_compat_pickle.IMPORT_MAPPING.get(module, module), name)
        )
        package = module.partition(".")[0]
        if package not in ("torch", "torchvision"):
            found = super().find_class(module, name)
            _check_bases(found)
            return found
        path = f"{'torch' if module == 'torch.cuda' else module}.{name}"
        if path in self._names:
            return self._names[path]
        if path in self._safe:
            return self._safe[path]
        if module == "torch" and (name.startswith(_OTHER_DTYPES) or name.endswith("Storage")):
            raise Unreadable(
                f"holds values of the type {path[:40]!a}, which tinydnn lacks. Convert them in "
                "PyTorch, and save them again"
            )
        found = counterpart(module, name)
        if found is None:
            raise Unreadable(
                f"holds {path[:200]!a}, which tinydnn cannot take over from PyTorch. "
                f"{STATE_DICT_INSTEAD}"
            )
        if not self.is_safe(found):
            public = public_module(found)
            raise not_allowed(path, public and f"{public}.{found.__name__}")
        return found

    def restore(self, target: Any, state: Any) -> None:
        if type(target) in (Tensor, Parameter):
            tensors.restore_old(target, state)
        else:
            super().restore(target, state)

    def _sparse(self, kind: Any, parts: Any) -> Tensor:
        if kind is not layout.sparse_coo:
            raise ValueError("a sparse tensor has no sparse layout")
        return sparse_tensor(
            None if self.trusted else self.budget, self.waiting, *expect(parts, tuple)
        )

    def _with_type(self, function: Any, kind: Any, arguments: Any, state: Any) -> Tensor:
        """A tensor that has attributes, or is of a subclass."""
        if function is self._names["torch._tensor._rebuild_from_type_v2"]:
            raise TypeError("a tensor is described in terms of itself")
        made = tensors.dense(self.call(function, arguments))
        if kind is not Tensor:
            made.__class__ = self.tensor_class(kind)
        self.budget.spend_on_copying(state if type(state) is tuple else ())
        return tensors.with_attributes(made, state)


def _expect_class(value: Any) -> type:
    if not isinstance(value, type):
        raise TypeError(f"expected a class, got {type(value).__name__}")
    return value


def _layout(name: Any) -> layout:
    if (short := expect(name, str)[:40].removeprefix("torch.")) not in layout.__members__:
        raise Unreadable(
            f"holds a tensor of the layout {short!a}, which tinydnn lacks. In PyTorch, save its "
            "to_sparse_coo() or to_dense() instead"
        )
    return layout[short]


def _empty(kind: dtype) -> Tensor:
    return Tensor().to(kind)


def _check_bases(found: Any) -> None:
    """Such a class would be filled with tinydnn's tensors and layers."""
    for base in found.__mro__ if isinstance(found, type) else ():
        if base.__module__.partition(".")[0] == "torch":
            raise Unreadable(
                f"holds a {found.__qualname__}, which in this process is built on PyTorch's "
                f"{base.__name__}. Define it on tinydnn's, or run the program with "
                "`python -m tinydnn`"
            )
