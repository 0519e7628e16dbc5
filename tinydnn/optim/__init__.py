"""Optimizers."""

from tinydnn.optim import lr_scheduler
from tinydnn.optim.adadelta import Adadelta
from tinydnn.optim.adagrad import Adagrad
from tinydnn.optim.adam import Adam
from tinydnn.optim.adamax import Adamax
from tinydnn.optim.adamw import AdamW
from tinydnn.optim.lbfgs import LBFGS
from tinydnn.optim.nadam import NAdam
from tinydnn.optim.optimizer import Optimizer
from tinydnn.optim.radam import RAdam
from tinydnn.optim.rmsprop import RMSprop
from tinydnn.optim.sgd import SGD
from tinydnn.optim.sparse_adam import SparseAdam

__all__ = [
    "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "Optimizer", "RAdam",
    "RMSprop", "SparseAdam", "lr_scheduler",
]  # fmt: skip
