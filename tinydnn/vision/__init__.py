"""Image datasets, transforms and models, with torchvision's API."""

from importlib.util import find_spec as _find_spec

if _find_spec("PIL") is None:
    raise ModuleNotFoundError(
        'tinydnn.vision needs Pillow: run pip install pillow, or pip install ".[vision]" in a clone',
        name="PIL",
    )

from tinydnn.vision import datasets, io, models, transforms, utils

__version__ = "0.29.0+tinydnn"  # the release of torchvision that this follows

__all__ = ["datasets", "io", "models", "transforms", "utils"]
