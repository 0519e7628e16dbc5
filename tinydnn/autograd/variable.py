"""The module from which older programs import Variable."""

from tinydnn._compat.legacy import Variable

__all__ = ["Variable"]
