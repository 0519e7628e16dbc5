"""Layers, and the Module class that models are built from."""

from tinydnn.nn import functional, init
from tinydnn.nn.modules.activation import (
    ELU,
    GELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from tinydnn.nn.modules.container import ModuleList, Sequential
from tinydnn.nn.modules.linear import Linear
from tinydnn.nn.modules.loss import CrossEntropyLoss, MSELoss
from tinydnn.nn.modules.module import Module
from tinydnn.nn.modules.sparse import Embedding
from tinydnn.nn.parameter import Parameter

__all__ = [
    "ELU",
    "GELU",
    "CrossEntropyLoss",
    "Embedding",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "Mish",
    "Module",
    "ModuleList",
    "Parameter",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "functional",
    "init",
]
