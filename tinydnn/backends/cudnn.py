"""The cuDNN flags that programs set. As in PyTorch on a CPU, they have no effect."""

from tinydnn.cuda import is_available

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available"]

allow_tf32 = True
benchmark = False
deterministic = False
enabled = True
