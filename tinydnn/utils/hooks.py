"""The handle that registering a hook returns, at the path where PyTorch defines it."""

from tinydnn._autograd.hooks import RemovableHandle

__all__ = ["RemovableHandle"]
