"""Switches for the libraries that do the computing."""

from tinydnn.backends import onednn

__all__ = ["onednn"]
