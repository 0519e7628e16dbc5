"""Gradient clipping, parameter vectors, normalized weights and padding of sequences."""

import sys
from types import FunctionType, ModuleType

from tinydnn.nn.utils import rnn
from tinydnn.nn.utils.clip_grad import (
    clip_grad_norm,
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from tinydnn.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from tinydnn.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from tinydnn.nn.utils.weight_norm import remove_weight_norm, weight_norm

__all__ = [
    "clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_",
    "get_total_norm", "parameters_to_vector", "remove_spectral_norm", "remove_weight_norm", "rnn",
    "spectral_norm", "vector_to_parameters", "weight_norm",
]  # fmt: skip


class _Package(ModuleType):
    """Importing ``torch.nn.utils.weight_norm`` must not put that file in the function's place."""

    def __setattr__(self, name: str, value: object) -> None:
        if not (isinstance(value, ModuleType) and isinstance(vars(self).get(name), FunctionType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
