"""The CUDA flags that programs set. As in PyTorch on a CPU, they have no effect."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace

from tinydnn.cuda import is_available

__all__ = ["enable_flash_sdp", "enable_mem_efficient_sdp", "is_built", "matmul", "sdp_kernel"]

is_built = is_available
matmul = SimpleNamespace(allow_tf32=False)


def enable_flash_sdp(enabled: bool) -> None:
    """Allow a kernel for attention. tinydnn has one of its own, which it uses either way."""


enable_mem_efficient_sdp = enable_flash_sdp


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True,
    enable_math: bool = True,
    enable_mem_efficient: bool = True,
    enable_cudnn: bool = True,
) -> Iterator[None]:
    """Allow kernels for attention within a ``with`` block. tinydnn uses its own either way."""
    yield
