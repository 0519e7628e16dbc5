"""The CUDA flag that programs set. As in PyTorch on a CPU, it has no effect."""

from types import SimpleNamespace

from tinydnn.cuda import is_available

__all__ = ["is_built", "matmul"]

is_built = is_available
matmul = SimpleNamespace(allow_tf32=False)
