"""The writer, at the path where PyTorch defines it."""

from tinydnn.utils.tensorboard import SummaryWriter

__all__ = ["SummaryWriter"]
