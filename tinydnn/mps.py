"""What programs ask about Apple's GPUs before they settle for the CPU."""

from tinydnn.cuda import device_count, is_available, manual_seed

__all__ = ["device_count", "is_available", "manual_seed"]
