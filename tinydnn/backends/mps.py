"""Queries about Apple's GPUs, so that portable programs run. They report that there is none."""

from tinydnn.cuda import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
