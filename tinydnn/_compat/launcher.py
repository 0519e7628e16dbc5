"""Running a PyTorch script with `torch` and its submodules meaning tinydnn."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tinydnn._compat.missing import WHERE_TO_LOOK

_NO_TORCHVISION = (
    "tinydnn lacks torchvision. Load images into a NumPy array, with Pillow for one, and wrap it: "
    "TensorDataset(torch.from_numpy(images).float() / 255, torch.from_numpy(labels)). "
    "docs/pytorch.md has an example."
)


class _TorchIsTinydnn(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, dot, rest = name.partition(".")
        if package == "torchvision":
            raise ModuleNotFoundError(_NO_TORCHVISION, name=name)
        if package != "torch":
            return None
        if "._" in name or importlib.util.find_spec("tinydnn" + dot + rest) is None:
            raise ModuleNotFoundError(f"tinydnn lacks {name}; {WHERE_TO_LOOK}", name=name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        ours = "tinydnn" + module.__name__.removeprefix("torch")
        sys.modules[module.__name__] = importlib.import_module(ours)


def main(usage: str) -> None:
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        print(usage.strip())
        sys.exit(2 if len(sys.argv) < 2 else 0)
    del sys.argv[0]
    script = sys.argv[0]
    if not os.path.exists(script):
        sys.exit(f"tinydnn: there is no file {script}")
    sys.meta_path.insert(0, _TorchIsTinydnn())
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except AttributeError as error:
        kind = error.obj if isinstance(error.obj, type) else type(error.obj)
        if kind.__module__.startswith("tinydnn."):
            error.args = (f"{error}: tinydnn lacks it, if PyTorch has it; {WHERE_TO_LOOK}",)
        raise
    except ImportError as error:  # `from torch.nn import X` drops the module's own explanation
        if (error.name or "").startswith("tinydnn"):
            error.msg += f": tinydnn lacks it; {WHERE_TO_LOOK}"
        raise
