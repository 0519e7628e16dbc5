"""Data loading. ``tensorboard`` needs an optional package, so it is imported only by name."""

from tinydnn.utils import data

__all__ = ["data"]
