"""Image datasets, transforms and models, with torchvision's API."""

from importlib.util import find_spec as _find_spec

if _find_spec("PIL") is None:
    raise ModuleNotFoundError("tinydnn.vision needs Pillow; run pip install pillow", name="PIL")

from tinydnn._compat.missing import explain_missing_names as _explain_missing_names
from tinydnn.vision import datasets, io, models, transforms, utils

__version__ = "0.29.0+tinydnn"  # the release of torchvision that this follows

_explain_missing_names()

__all__ = ["datasets", "io", "models", "transforms", "utils"]
