"""Mixed precision: float32 weights, with products and convolutions in bfloat16."""

from __future__ import annotations

import warnings
from typing import Any, TypeVar

from tinydnn import _core
from tinydnn._autograd.modes import Scope, mode, popping_mode, push_mode
from tinydnn._autograd.replay import warn
from tinydnn._core import dtype as DType
from tinydnn._types import device

__all__ = ["GradScaler", "autocast"]

_Outputs = TypeVar("_Outputs")
_has_warned = False


class autocast(Scope):
    """A context manager or decorator that runs a forward pass in mixed precision.

        with tinydnn.autocast("cpu"):
            loss = loss_function(model(x), y)
        loss.backward()

    Matrix products, convolutions, attention and recurrent layers run in bfloat16, and reductions
    and losses in float32. It applies only to the current thread. A `dtype` of float32 turns it off,
    and `cache_enabled` is ignored.
    """

    def __init__(
        self,
        device_type: str,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type must be the string 'cpu', got {device_type!r}")
        # As in PyTorch, the setting for a GPU leaves the CPU's alone.
        self._applies = device_type.partition(":")[0] == "cpu"
        if enabled and not self._applies:
            kind = device(device_type).type
            warn(f"autocast: there is no GPU, so {kind!r} is off; the CPU's is 'cpu'")
        elif enabled and dtype not in (None, DType.bfloat16, DType.float32):
            raise ValueError(f"autocast: dtype must be tinydnn.bfloat16, got {dtype!r}")
        self._enabled = self._applies and bool(enabled) and dtype is not DType.float32
        if self._enabled and not _core.onednn_has_bf16():
            _warn_once()

    def __enter__(self) -> autocast:
        push_mode("autocast", self._enabled if self._applies else mode.autocast)
        return self

    __exit__ = popping_mode("autocast")


def _warn_once() -> None:
    global _has_warned
    if not _has_warned:
        _has_warned = True
        warnings.warn(
            "autocast: this CPU has no bfloat16 instructions, so results will be right but it "
            "will not be faster than float32",
            stacklevel=3,
        )


def is_autocast_enabled(device_type: str = "cpu") -> bool:
    """Whether this thread is under ``autocast``."""
    return mode.autocast and device_type == "cpu"


class GradScaler:
    """PyTorch's loss scaler, always disabled: bfloat16 has float32's range, and needs none."""

    def __init__(self, device: str = "cpu", *settings: Any, **named: Any) -> None:
        pass

    def scale(self, outputs: _Outputs) -> _Outputs:
        """Return `outputs` unchanged."""
        return outputs

    def unscale_(self, optimizer: Any) -> None:
        """Does nothing."""

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Call ``optimizer.step()``, even if a gradient is not finite."""
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | None = None) -> None:
        """Does nothing."""

    def get_scale(self) -> float:
        """Always 1.0, because the loss is not scaled."""
        return 1.0

    def is_enabled(self) -> bool:
        """Always False."""
        return False

    def state_dict(self) -> dict[str, Any]:
        """An empty dict."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Does nothing."""
