"""Gradient clipping, parameter vectors and padding of sequences."""

from tinydnn.nn.utils import rnn
from tinydnn.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_
from tinydnn.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "rnn",
    "vector_to_parameters",
]
