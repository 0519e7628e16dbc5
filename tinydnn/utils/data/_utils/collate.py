"""Collation, at the path where PyTorch defines it."""

from tinydnn.utils.data._collate import default_collate, default_convert

__all__ = ["default_collate", "default_convert"]
