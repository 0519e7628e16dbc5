"""What programs ask about Apple's GPUs before they settle for the CPU."""

from tinydnn.cuda import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
