"""Settings of the libraries that do the computing.

``onednn`` turns oneDNN on and off. The others exist so that programs written for a GPU still run.
"""

from tinydnn.backends import cuda, cudnn, mps, onednn

__all__ = ["cuda", "cudnn", "mps", "onednn"]
