"""Optimizers."""

from tinydnn.optim.adam import Adam
from tinydnn.optim.optimizer import Optimizer
from tinydnn.optim.sgd import SGD

__all__ = ["SGD", "Adam", "Optimizer"]
