"""Queries about accelerators, so that portable programs run. They all report that there is none."""

from __future__ import annotations

from tinydnn.cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    """None: tinydnn runs on the CPU only."""
