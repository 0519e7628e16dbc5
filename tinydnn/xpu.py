"""What programs ask about Intel's GPUs before they settle for the CPU."""

from tinydnn.cuda import device_count, is_available, manual_seed, manual_seed_all

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all"]
