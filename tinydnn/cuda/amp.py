"""The older names for mixed precision on a GPU. There is none, so as in PyTorch both are off."""

from __future__ import annotations

from typing import Any

from tinydnn import amp
from tinydnn._core import dtype as DType

__all__ = ["GradScaler", "autocast"]


class autocast(amp.autocast):
    """A context manager or decorator that changes nothing, and warns if it is enabled."""

    def __init__(
        self, enabled: bool = True, dtype: DType | None = None, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled)


class GradScaler(amp.GradScaler):
    """PyTorch's loss scaler for a GPU, always disabled."""

    def __init__(self, *settings: Any, **named: Any) -> None:
        super().__init__("cuda", *settings, **named)
