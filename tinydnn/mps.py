"""Stand-ins for ``torch.mps``, so that portable programs run. They report that there is no GPU."""

from tinydnn.cuda import device_count, is_available, manual_seed

__all__ = ["device_count", "is_available", "manual_seed"]
