"""Switches for the libraries that do the computing."""

from tinydnn.backends import cuda, cudnn, mps, onednn

__all__ = ["cuda", "cudnn", "mps", "onednn"]
