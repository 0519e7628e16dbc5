"""Data loading and DLPack. ``tensorboard`` needs an optional package, so it is imported by name."""

from tinydnn.utils import data, dlpack

__all__ = ["data", "dlpack"]
