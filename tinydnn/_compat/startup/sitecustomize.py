"""Carrying the launcher into a child process. Python runs this file at startup, from PYTHONPATH.

A child may be any Python program, of any version, so tinydnn is imported only when `torch` is.
"""

from __future__ import annotations

import os
import sys


class _Waiting:
    """Hands over to the launcher when it is first asked about PyTorch."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in ("torch", "torchvision"):
            return None
        from tinydnn._compat import launcher

        launcher.install_as_torch()
        return launcher.finder.find_spec(name)

    def find_distributions(self, context: object = None) -> list[object]:
        if (getattr(context, "name", None) or "").lower() not in ("torch", "torchvision"):
            return []
        from tinydnn._compat import launcher

        return launcher.finder.find_distributions(context)


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    # The Python of another environment keeps its own PyTorch.
    if os.environ.get("TINYDNN_AS_TORCH") == sys.prefix:
        sys.meta_path.insert(0, _Waiting())  # type: ignore[arg-type]
    _run_the_hidden_sitecustomize()
