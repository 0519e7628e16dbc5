"""Switches for the libraries that do the computing."""

from tinydnn.backends import cudnn, mps, onednn

__all__ = ["cudnn", "mps", "onednn"]
